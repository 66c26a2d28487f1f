import { z } from 'zod';
import { CRD } from '../manifest.js';

export type Health = { readonly is: 'healthy' } | { readonly is: 'pending' | 'failed'; readonly why: string };

// Any kind can have any status, so a field of another shape counts as absent.
const lenient = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> => schema.optional().catch(undefined);
const number = lenient(z.number());
const count = z.number().catch(0);
const text = lenient(z.string());

const condition = z.object({ type: text, status: text, reason: text, message: text, observedGeneration: number });
const strategy = lenient(z.object({ type: text, rollingUpdate: lenient(z.object({ partition: number })) }));

const status = z.object({
  observedGeneration: number,
  conditions: z.array(condition).catch([]),
  phase: text,
  replicas: count,
  readyReplicas: count,
  availableReplicas: count,
  updatedReplicas: count,
  desiredNumberScheduled: count,
  updatedNumberScheduled: count,
  numberAvailable: count,
});

const objectSchema = z.object({
  metadata: z.object({ generation: number, deletionTimestamp: text }),
  spec: lenient(z.object({ replicas: number, updateStrategy: strategy })),
  status: status.catch(() => status.parse({})),
});

type ParsedObject = z.infer<typeof objectSchema>;

const healthy: Health = { is: 'healthy' };
const pending = (why: string): Health => ({ is: 'pending', why });
const find = ({ status }: ParsedObject, type: string): z.infer<typeof condition> | undefined =>
  status.conditions.find((each) => each.type === type);
const isTrue = (parsed: ParsedObject, type: string): boolean => find(parsed, type)?.status === 'True';

function pods(wanted: number, updated: number, available: number, mustUpdate = wanted): Health {
  if (updated < mustUpdate) return pending(`${updated} of ${mustUpdate} pods are updated`);
  return available < wanted ? pending(`${available} of ${wanted} pods are available`) : healthy;
}

const WORKLOADS: Readonly<Record<string, (parsed: ParsedObject) => Health>> = {
  'Deployment.apps': (parsed) => {
    const { spec, status } = parsed;
    if (find(parsed, 'Progressing')?.reason === 'ProgressDeadlineExceeded') {
      return { is: 'failed', why: 'it exceeded its progress deadline' };
    }
    if (status.replicas > status.updatedReplicas) return pending('pods of the previous version are still running');
    return pods(spec?.replicas ?? 1, status.updatedReplicas, status.availableReplicas);
  },
  'DaemonSet.apps': ({ spec, status }) => {
    const mustUpdate = spec?.updateStrategy?.type === 'OnDelete' ? 0 : status.desiredNumberScheduled;
    return pods(status.desiredNumberScheduled, status.updatedNumberScheduled, status.numberAvailable, mustUpdate);
  },
  'StatefulSet.apps': ({ spec, status }) => {
    const wanted = spec?.replicas ?? 1;
    const mustUpdate =
      spec?.updateStrategy?.type === 'OnDelete' ? 0 : wanted - (spec?.updateStrategy?.rollingUpdate?.partition ?? 0);
    return pods(wanted, status.updatedReplicas, status.readyReplicas, mustUpdate);
  },
};

const OTHERS: Readonly<Record<string, (parsed: ParsedObject) => Health>> = {
  'Job.batch': (parsed) => {
    if (isTrue(parsed, 'Failed')) {
      return { is: 'failed', why: `it failed: ${find(parsed, 'Failed')?.reason ?? 'no reason given'}` };
    }
    return isTrue(parsed, 'Complete') ? healthy : pending('it has not completed');
  },
  Pod: (parsed) => {
    if (parsed.status.phase === 'Failed') return { is: 'failed', why: 'it failed' };
    return parsed.status.phase === 'Succeeded' || isTrue(parsed, 'Ready') ? healthy : pending('it is not ready');
  },
  [CRD]: (parsed) => {
    const names = find(parsed, 'NamesAccepted');
    if (names?.status === 'False') return { is: 'failed', why: `its names are not accepted: ${names.message ?? ''}` };
    return isTrue(parsed, 'Established') ? healthy : pending('it is not established');
  },
};

/** Kinds whose controller always states `Ready`, so that one without it has not been reconciled yet. */
const ALWAYS_REPORT_READY = ['Seaweed.seaweed.seaweedfs.com'];

const UNSEEN = pending('its controller has not seen this version yet');

/** The health of an object at its current generation: status left from an earlier one counts for nothing. */
export function healthOf(groupKind: string, object: unknown): Health {
  const parsed = objectSchema.parse(object);
  const generation = parsed.metadata.generation ?? 0;
  if (parsed.metadata.deletionTimestamp) return pending('it is being deleted');
  const workload = WORKLOADS[groupKind];
  if (workload) return (parsed.status.observedGeneration ?? 0) < generation ? UNSEEN : workload(parsed);
  const other = OTHERS[groupKind];
  if (other) return other(parsed);

  const ready = find(parsed, 'Ready');
  if (!ready) return ALWAYS_REPORT_READY.includes(groupKind) ? UNSEEN : healthy;
  if ((ready.observedGeneration ?? parsed.status.observedGeneration ?? generation) < generation) return UNSEEN;
  return ready.status === 'True'
    ? healthy
    : pending(`it is not Ready: ${(ready.message ?? ready.reason ?? '').slice(0, 200)}`);
}

/** Whether a Job or Pod has run to its end, and succeeded. */
export function hasCompleted(object: unknown): boolean {
  const parsed = objectSchema.parse(object);
  return parsed.status.phase === 'Succeeded' || isTrue(parsed, 'Complete');
}
