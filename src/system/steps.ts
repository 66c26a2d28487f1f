import { z } from 'zod';
import { grouped } from './grouped.js';

/** One thing that happened in a trace. It holds names and codes: never a body, a header or an error's text. */
const stepSchema = z.object({
  trace: z.string(),
  id: z.string(),
  parent: z.string().optional(),
  /** A watch `event`, a `message` that was read, a pass of `work`, a `request` that writes, or a `note` on the trace. */
  is: z.enum(['event', 'message', 'work', 'request', 'note']),
  name: z.string(),
  detail: z.string().optional(),
  actor: z.string().optional(),
  replica: z.string(),
  /** When it began, in milliseconds since 1970 by its replica's clock. */
  at: z.number(),
  ms: z.number(),
  /** A status or an error code. The log has the whole cause, under the trace's id. */
  failure: z.string().optional(),
});

export type Step = z.infer<typeof stepSchema>;

export interface TraceSummary {
  readonly id: string;
  /** What began it, such as "AddOnTemplate hello changed". */
  readonly title: string;
  readonly at: number;
  /** From its first step to the end of its last. */
  readonly ms: number;
  readonly steps: number;
  readonly failures: number;
  readonly replicas: readonly string[];
}

export type PlacedStep = Step & { readonly depth: number };

export interface Timeline extends TraceSummary {
  /** In the order in which a tree is drawn: each step is followed by what it caused. */
  readonly timeline: readonly PlacedStep[];
}

const STEPS_FORMAT = 1;
const batchSchema = z.object({ format: z.literal(STEPS_FORMAT), steps: z.array(z.unknown()) });

export function packSteps(steps: readonly Step[]): string {
  return JSON.stringify({ format: STEPS_FORMAT, steps });
}

/** Skips what another version wrote in a form that this one does not know. */
export function unpackSteps(batch: string): Step[] {
  try {
    return batchSchema.parse(JSON.parse(batch)).steps.flatMap((step) => stepSchema.safeParse(step).data ?? []);
  } catch {
    return [];
  }
}

/** A queue with one key often names it after itself, which is not worth saying twice. */
export function titleOf({ name, detail }: Step): string {
  return !detail || detail === name.split(' ')[0] ? name : `${name} ${detail}`;
}

const byTime = (a: Step, b: Step): number => a.at - b.at;

export function summaryOf(id: string, steps: readonly Step[]): TraceSummary {
  const inOrder = steps.toSorted(byTime);
  const first = inOrder.find(({ is }) => is === 'event') ?? inOrder[0];
  const at = inOrder[0]?.at ?? 0;
  return {
    id,
    title: first ? [first.actor, titleOf(first)].filter(Boolean).join(': ') : '',
    at,
    ms: Math.round(steps.reduce((end, step) => Math.max(end, step.at + step.ms), at) - at),
    steps: steps.length,
    failures: steps.filter(({ failure }) => failure !== undefined).length,
    replicas: [...new Set(steps.map(({ replica }) => replica))].sort(),
  };
}

/** A step whose parent is no longer kept starts a tree of its own. */
export function treeOf(steps: readonly Step[]): PlacedStep[] {
  const known = new Map(steps.map((step) => [step.id, step]));
  const lastFirst = [...known.values()].sort(byTime).reverse();
  const children = grouped(lastFirst, ({ parent = '' }) => (known.has(parent) ? parent : ''));
  const below = (id: string, depth: number): PlacedStep[] =>
    (children.get(id) ?? []).map((step) => ({ ...step, depth }));
  const placed: PlacedStep[] = [];
  // A rollout that goes one cluster at a time is as deep as it is long, so this does not recurse.
  for (let pending = below('', 0), step; (step = pending.pop());) {
    placed.push(step);
    if (step.id) pending.push(...below(step.id, step.depth + 1));
  }
  return placed;
}

/** Whether the step is about an actor's address, or the name of a cluster, an add-on or another object, in any case. */
export function concerns({ is, name, actor = '', detail = '' }: Step, wanted: string): boolean {
  if (is === 'note') return false;
  const subject = wanted.toLowerCase();
  if (`/${actor.toLowerCase()}`.endsWith(`/${subject}`)) return true;
  const words = `${is === 'request' ? '' : name} ${detail}`.toLowerCase().split(/[ :,]+/);
  return words.some((word) => word === subject || word.split('/').includes(subject));
}

/** The steps about `wanted`, with what led to them and their requests. All that follows its own change is about it. */
export function narrowed(steps: readonly Step[], wanted: string): readonly Step[] {
  // Other actors know an actor's subject by its key alone.
  const subject = wanted.slice(wanted.indexOf('/') + 1);
  if (steps.some((step) => step.is === 'event' && concerns(step, subject))) return steps;
  const known = new Map(steps.map((step) => [step.id, step]));
  const about = new Set(steps.filter((step) => step.is === 'note' || concerns(step, subject)).map(({ id }) => id));
  const kept = new Set<Step>();
  for (const step of steps) {
    if (!about.has(step.id) && !(step.is === 'request' && about.has(step.parent ?? ''))) continue;
    for (let each: Step | undefined = step; each && !kept.has(each); each = known.get(each.parent ?? '')) {
      kept.add(each);
    }
  }
  return [...kept];
}
