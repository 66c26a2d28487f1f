import { KeptRecords } from '../../delivery/kept-records.js';
import { isBehind, isFailing } from '../../domain/reasons.js';
import { ignoring } from '../../kube/api.js';
import { type AddonReport, addonReportOf, type InstallReport } from '../../operations/addon-report.js';
import { runningControllers } from '../../operations/doctor.js';
import { readView } from '../../operations/hub-view.js';
import { summaryOf } from '../../operations/membership.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { aligned, type Column, paint, show, table } from '../output.js';
import { CLUSTER_COLUMNS } from './cluster.js';
import type { STATUS } from './flags.js';
import { keptLines, keptReportOf } from './kept.js';
import { ownersOf } from './owners.js';
import { open } from './session.js';
import { advice, INSTALL_COLUMNS, nextSteps, PHASE_TONES, revisionText, shortTable } from './views.js';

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

const BEHIND_COLUMNS: readonly Column<InstallReport & { addon: string }>[] = [
  { title: 'BEHIND', cell: ({ addon }) => addon },
  ...INSTALL_COLUMNS,
];

/** Waiting does not change these either, but they need no attention. */
const HARMLESS = ['Unmanaged', 'NoClusters'];
const needsAttention = ({ phase, reason, clusters }: AddonReport): boolean =>
  !HARMLESS.includes(reason) && (phase === 'stuck' || clusters.some(({ state }) => isFailing(state)));

export async function status(flags: Values<typeof STATUS>): Promise<ExitCode> {
  const { reader, server } = await open(flags);
  const [view, controllers, owners, records] = await Promise.all([
    readView(reader),
    runningControllers(reader, flags.namespace),
    ownersOf(flags),
    new KeptRecords(reader, flags.namespace).list().catch(ignoring(403)),
  ]);
  const kept = records?.map(keptReportOf);
  const clusters = [...view.clusters.values()]
    .map(summaryOf)
    .map((each) => ({ ...each, replica: owners?.get(`cluster/${each.name}`) }));
  const addons = [...view.addons].map(([name, addon]) => ({
    ...addonReportOf(view, addon),
    replica: owners?.get(`addon/${name}`),
  }));
  // It goes before the last column, which is prose.
  const withReplica = <T>(columns: readonly Column<T>[], addressOf: (row: T) => string): readonly Column<T>[] =>
    owners ? columns.toSpliced(-1, 0, { title: 'REPLICA', cell: (row) => owners.get(addressOf(row)) }) : columns;
  const down = clusters.filter(({ available }) => !available);
  const isStopped = controllers?.length === 0;
  const pressing = addons.toSorted((a, b) => Number(needsAttention(b)) - Number(needsAttention(a)));
  const behind = pressing.flatMap(({ addon, clusters }) =>
    clusters.filter(({ state }) => isBehind(state)).map((each) => ({ addon, ...each })),
  );

  await show(flags.output, { hub: server, controllers, clusters, addons, kept }, () => {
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
      addons.length > 0
        ? table(
            pressing,
            withReplica(ADDON_COLUMNS, ({ addon }) => `addon/${addon}`),
          )
        : [paint('faint', 'There are no add-ons.')],
      shortTable(
        down,
        withReplica(CLUSTER_COLUMNS, ({ name }) => `cluster/${name}`),
        flags.output,
      ),
      shortTable(
        behind,
        withReplica(BEHIND_COLUMNS, ({ cluster }) => `cluster/${cluster}`),
        flags.output,
      ),
      kept
        ? keptLines(kept, flags.output)
        : [paint('faint', `Kept data is not shown: you may not read Secrets in ${flags.namespace}.`)],
    ];
    const steps = [
      ...(isStopped ? ['troupe doctor'] : []),
      ...(clusters.length === 0 ? ['troupe cluster add NAME --context CONTEXT'] : []),
      ...pressing.flatMap(nextSteps),
    ];
    const lines = sections.filter((section) => section.length > 0).flatMap((section) => ['', ...section]);
    return [...lines.slice(1), ...advice(steps.slice(0, 6))];
  });
  return isStopped || down.length > 0 || addons.some(needsAttention) ? EXIT.no : EXIT.ok;
}
