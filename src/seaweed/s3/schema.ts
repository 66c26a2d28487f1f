import { z } from 'zod';
import { builtInKind, conditions, type CustomKind, customKind, type Ref, type Stored } from '../../index.js';

// What the kinds that configure a Seaweed's S3 service have in common. As for a Seaweed, write a limit as a refinement:
// it is left out of the CRD, and a value that breaks it gets the condition `InvalidSpec`.

export const GROUP = 'seaweed.seaweedfs.com';

/** `seaweedRef`, and a Bucket's `clusterRef`. */
export const seaweedReference = z.object({ name: z.string(), namespace: z.string().optional() });

/** The API server refuses any other value, because a misspelt policy would show only when the object is deleted. */
export const reclaimPolicy = z.enum(['Delete', 'Retain']);
export type ReclaimPolicy = z.infer<typeof reclaimPolicy>;

const commonStatus = {
  observedGeneration: z.number().meta({ type: 'integer' }).optional(),
  phase: z.string().optional(),
  conditions,
};
export type CommonStatus = z.infer<z.ZodObject<typeof commonStatus>>;

/** An object as it is stored. Its spec is unchecked, so that an invalid one can be listed and given a condition. */
export interface S3Object<Status = object> extends Stored {
  readonly spec?: unknown;
  readonly status?: (Status & CommonStatus) | undefined;
}

interface Rules<Spec> {
  /** The field of the spec that names the Seaweed. */
  readonly referenceField: 'seaweedRef' | 'clusterRef';
  readonly defaultReclaimPolicy: ReclaimPolicy;
  /** Such an object stays with its first Seaweed, and only its own deletion with `Delete` removes the data. */
  readonly holdsData?: boolean;
  /** The condition types that the kind's reconciler sets. One that a result leaves out is removed. */
  readonly conditionTypes?: readonly string[];
  /** What is wrong beyond the schema. Each problem begins with the path of a field. */
  problemsIn?(spec: Spec, object: Stored): Iterable<string>;
  /** A failure that the kind's reconciler would report, and that shows without a filer. */
  failureOf?(spec: Spec): { readonly reason: string; readonly message: string } | undefined;
  /** The Secret that the object uses. It is watched, and needs a grant if it is in another namespace. */
  secretOf?(spec: Spec, object: Stored): Ref;
}

export interface S3Kind<Spec = unknown, Status = object> extends CustomKind<S3Object<Status>>, Rules<Spec> {
  readonly specSchema: z.ZodType<Spec>;
  /** The SeaweedFS operator's name for it, so that objects can pass between that operator and Troupe. */
  readonly finalizer: string;
}

interface Definition<Spec, Status extends z.ZodRawShape>
  extends Rules<NoInfer<Spec>>, Pick<CustomKind, 'kind' | 'plural' | 'description' | 'shortNames' | 'columns'> {
  readonly spec: z.ZodType<Spec>;
  /** The kind's own status fields, all optional. */
  readonly status: Status;
}

const ready = (field: string): string => `.status.conditions[?(@.type=="Ready")].${field}`;

/** Defines a kind. Its own `columns` go between those that every kind has. */
export function s3Kind<Spec, Status extends z.ZodRawShape>({
  spec,
  status: ownStatus,
  ...rest
}: Definition<Spec, Status>): S3Kind<Spec, z.infer<z.ZodObject<Status>>> {
  const status = z.object({ ...ownStatus, ...commonStatus }).optional();
  const definition = customKind({
    ...rest,
    group: GROUP,
    versions: ['v1'],
    namespaced: true,
    optional: true,
    columns: [
      { name: 'Cluster', type: 'string', jsonPath: `.spec.${rest.referenceField}.name` },
      ...(rest.columns ?? []),
      { name: 'Phase', type: 'string', jsonPath: '.status.phase' },
      { name: 'Reason', type: 'string', jsonPath: ready('reason') },
      { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
      { name: 'Message', type: 'string', jsonPath: ready('message'), priority: 1 },
    ],
    body: { spec, status },
  });
  // One object with an unreadable status must not fail the list of all.
  const { schema } = builtInKind(definition, { spec: z.unknown().optional(), status: status.catch(undefined) });
  return {
    ...rest,
    ...definition,
    schema: schema as z.ZodType<S3Object<z.infer<z.ZodObject<Status>>>>,
    specSchema: spec,
    finalizer: `${GROUP}/${rest.kind.toLowerCase()}-protection`,
  };
}
