import { z } from 'zod';

// The fields of any object that its health depends on. Any kind can have any status, so a field of another shape counts as absent.

const lenient = <T extends z.ZodType>(schema: T): z.ZodCatch<z.ZodOptional<T>> => schema.optional().catch(undefined);
const number = lenient(z.number());
const count = z.number().catch(0);
const text = lenient(z.string());
const flag = lenient(z.boolean());

const condition = z.object({
  type: text,
  status: text,
  reason: text,
  message: text,
  observedGeneration: number,
  lastUpdateTime: text,
  lastTransitionTime: text,
});

const spec = z.object({
  replicas: number,
  minReadySeconds: number,
  paused: flag,
  suspend: flag,
  updateStrategy: lenient(z.object({ type: text, rollingUpdate: lenient(z.object({ partition: number })) })),
});

const status = z.object({
  observedGeneration: number,
  conditions: z.array(condition).catch([]),
  phase: text,
  replicas: count,
  readyReplicas: number,
  availableReplicas: count,
  updatedReplicas: count,
  currentReplicas: count,
  currentRevision: text,
  updateRevision: text,
  desiredNumberScheduled: number,
  updatedNumberScheduled: count,
  numberReady: number,
  numberAvailable: count,
  failed: count,
});

const owned = lenient(z.object({}));
const fieldOwner = z.object({
  manager: text,
  subresource: text,
  time: text,
  fieldsV1: lenient(z.object({ 'f:spec': lenient(z.object({ 'f:paused': owned, 'f:suspend': owned })) })),
});

export const objectSchema = z.object({
  metadata: z.object({ generation: number, deletionTimestamp: text, managedFields: lenient(z.array(fieldOwner)) }),
  spec: spec.catch({}),
  status: status.catch(() => status.parse({})),
});

export type ParsedObject = z.infer<typeof objectSchema>;
export type ParsedCondition = z.infer<typeof condition>;

export const conditionIn = ({ status }: ParsedObject, type: string): ParsedCondition | undefined =>
  status.conditions.find((each) => each.type === type);

/** The condition, if it is True. */
export function trueIn(object: ParsedObject, type: string): ParsedCondition | undefined {
  const found = conditionIn(object, type);
  return found?.status === 'True' ? found : undefined;
}

/** The latest of these times in milliseconds since 1970, or 0. */
export const latestOf = (...times: readonly (string | null | undefined)[]): number =>
  Math.max(0, ...times.map((time) => Date.parse(time ?? '') || 0));
