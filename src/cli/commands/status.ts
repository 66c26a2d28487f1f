import { runningControllers } from '../../operations/checkup.js';
import { readView } from '../../operations/hub-view.js';
import { summaryOf } from '../../operations/membership.js';
import { addonReportOf, type AddonReport } from '../../operations/standing.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { aligned, type Column, paint, show, table } from '../output.js';
import { CLUSTER_COLUMNS } from './cluster.js';
import type { SHOW } from './flags.js';
import { open } from './session.js';
import { advice, nextSteps, PHASE_TONES, revisionText, shortTable, STANDING_COLUMNS } from './views.js';

const ADDON_COLUMNS: readonly Column<AddonReport>[] = [
  { title: 'ADD-ON', cell: ({ addon }) => addon },
  { title: 'READY', cell: ({ ready, clusters }) => `${ready}/${clusters.length}` },
  { title: 'REVISION', cell: revisionText },
  {
    title: 'STATE',
    cell: ({ reason, phase, paused }) => ({
      text: paused && reason !== 'Paused' ? `${reason},Paused` : reason,
      tone: reason === 'Unmanaged' ? undefined : PHASE_TONES[phase],
    }),
  },
  { title: 'MESSAGE', cell: ({ reason, message }) => (reason === 'Completed' ? undefined : message) },
];

/** Waiting does not mend these either, but they can stay so for good. */
const HARMLESS = ['Unmanaged', 'NoClusters'];
const needsSomeone = ({ phase, reason }: AddonReport): boolean =>
  reason === 'Unavailable' || (phase === 'stuck' && !HARMLESS.includes(reason));

export async function status(flags: Values<typeof SHOW>): Promise<ExitCode> {
  const { reader, server } = await open(flags);
  const [view, controllers] = await Promise.all([readView(reader), runningControllers(reader, flags.namespace)]);
  const clusters = [...view.clusters.values()].map(summaryOf);
  const addons = [...view.addons.values()].map((addon) => addonReportOf(view, addon));
  const down = clusters.filter(({ available }) => !available);
  const isStopped = controllers?.length === 0;
  const pressing = addons.toSorted((a, b) => Number(needsSomeone(b)) - Number(needsSomeone(a)));
  // An offline cluster is behind on everything, and is listed once.
  const behind = pressing.flatMap(({ addon, clusters }) =>
    clusters
      .filter(({ state }) => !['Ready', 'Offline', 'Unmanaged'].includes(state))
      .map((each) => ({ addon, ...each })),
  );

  await show(flags.output, { hub: server, controllers, clusters, addons }, () => {
    const stopped = {
      text: `no replica is running in ${flags.namespace}, so what follows may be stale`,
      tone: 'bad',
    } as const;
    const available = `${clusters.length - down.length} of ${clusters.length} available`;
    const sections = [
      aligned([
        ['Hub:', server],
        [
          'Troupe:',
          isStopped ? stopped : controllers ? `running ${controllers.join(', ')}` : 'you may not read its Leases',
        ],
        ['Clusters:', clusters.length > 0 ? { text: available, tone: down.length > 0 ? 'bad' : 'good' } : 'none yet'],
      ]),
      addons.length > 0 ? table(pressing, ADDON_COLUMNS) : [paint('faint', 'There are no add-ons.')],
      shortTable(down, CLUSTER_COLUMNS, flags.output),
      shortTable(behind, [{ title: 'BEHIND', cell: ({ addon }) => addon }, ...STANDING_COLUMNS], flags.output),
    ];
    const steps = [
      ...(isStopped ? ['troupe doctor'] : []),
      ...(clusters.length === 0 ? ['troupe cluster add NAME --context CONTEXT'] : []),
      ...pressing.flatMap(nextSteps),
    ];
    const lines = sections.filter((section) => section.length > 0).flatMap((section) => ['', ...section]);
    return [...lines.slice(1), ...advice(steps.slice(0, 6))];
  });
  return isStopped || down.length > 0 || addons.some(needsSomeone) ? EXIT.no : EXIT.ok;
}
