import { deleteCommands, describeKept, type KeptData } from '../../domain/removal/kept.js';
import { type Format, paint, plain } from '../output.js';
import { andMore, commandLines, indented, namesOf } from './views.js';

const MOST_RECORDS = 5;

export interface KeptReport extends Omit<KeptData, 'version' | 'records'> {
  /** What deletes the data, and then Troupe's records of it. */
  readonly commands: { readonly member: readonly string[]; readonly hub: readonly string[] };
}

export function keptReportOf({ addon, cluster, objects, deleted, records }: KeptData): KeptReport {
  const unused = objects.filter(({ inUse }) => !inUse);
  const ended = unused.length === objects.length ? records : { member: [], hub: [] };
  const commands = { member: deleteCommands([...unused, ...ended.member]), hub: deleteCommands(ended.hub) };
  return { addon, cluster, objects, deleted, commands };
}

export function keptLines(reports: readonly KeptReport[], format: Format): string[] {
  const shown = format === 'wide' ? reports : reports.slice(0, MOST_RECORDS);
  const more = reports.length - shown.length;
  return [
    ...shown.flatMap(({ addon, cluster, objects, deleted = 'nothing', commands }) => [
      paint('strong', `Data of ${addon} is kept on ${cluster}: ${namesOf(objects.map(describeKept), format)}`),
      ...indented([
        plain(`Deleted: ${deleted}`),
        ...commandLines(`To delete the rest, run on ${cluster}:`, commands.member),
        ...commandLines('And on the hub:', commands.hub),
      ]),
    ]),
    ...(more > 0 ? [andMore(more)] : []),
  ];
}
