import type { ActorView, ReplicaState, ReplicaView } from '../../system/inspector.js';
import { EXIT, type ExitCode } from '../exit.js';
import { age, ageOf, type Column, remark, show, table, type Tone } from '../output.js';
import { noReplicas, withBackplane } from './backplane.js';
import type { ActorsFlags, ListFlags } from './flags.js';

const TONES: Record<ReplicaState, Tone | undefined> = {
  working: 'good',
  idle: undefined,
  draining: 'warn',
  drained: 'warn',
  'standing-in': 'warn',
  unable: 'bad',
  lost: 'bad',
};

function replicaColumns(views: readonly ReplicaView[]): Column<ReplicaView>[] {
  const kinds = [...new Set(views.flatMap(({ actors }) => Object.keys(actors)))].sort();
  return [
    { title: 'REPLICA', cell: ({ replica }) => replica },
    { title: 'STATE', cell: ({ state }) => ({ text: state, tone: TONES[state] }) },
    ...kinds.map((kind) => ({ title: `${kind.toUpperCase()}S`, cell: ({ actors }: ReplicaView) => actors[kind] ?? 0 })),
    { title: 'AGE', cell: ({ startedAt }) => ageOf(startedAt) },
    { title: 'SESSION', cell: ({ session }) => session, wide: true },
  ];
}

const ACTOR_COLUMNS: readonly Column<ActorView>[] = [
  { title: 'ADDRESS', cell: ({ id }) => id },
  { title: 'REPLICA', cell: ({ replica }) => replica },
  // In Redis an epoch is the time at which the lock was taken.
  { title: 'AGE', cell: ({ epoch }) => age(Date.now() - epoch) },
  { title: 'SESSION', cell: ({ session }) => session, wide: true },
];

export async function replicas(flags: ListFlags): Promise<ExitCode> {
  const views = await withBackplane(flags, (_, inspector) => inspector.replicas());
  await show(flags.output, views, () => (views.length > 0 ? table(views, replicaColumns(views), flags.output) : []));
  if (views.some(({ state }) => state === 'working' || state === 'standing-in')) return EXIT.ok;
  remark(views.length === 0 ? noReplicas(flags) : 'No replica is working. /readyz and the log of each say why.');
  return EXIT.no;
}

export async function actors(flags: ActorsFlags, which: string | undefined): Promise<ExitCode> {
  const all = await withBackplane(flags, (_, inspector) => inspector.actors());
  const isMeant = ({ id, kind }: ActorView): boolean =>
    which === undefined || [id, kind, `${kind}s`].includes(which) || id.endsWith(`/${which}`);
  const views = all.filter((view) => isMeant(view) && (flags.replica ?? view.replica) === view.replica);
  await show(flags.output, views, () => (views.length > 0 ? table(views, ACTOR_COLUMNS, flags.output) : []));
  if (views.length > 0) return EXIT.ok;
  remark(
    all.length === 0
      ? 'No actor runs. See troupe replicas.'
      : "No such actor runs. A cluster that runs OCM's agent has none: its add-ons' actors do its work.",
  );
  return EXIT.no;
}
