import { deleteCommands, type KeptData } from '../../actors/removal/kept.js';
import { describe } from '../../actors/templates/manifest.js';
import { type Format, paint, plain } from '../output.js';
import { indented, namesOf } from './views.js';

const MOST_RECORDS = 5;

export interface KeptReport extends Omit<KeptData, 'version' | 'records'> {
  /** What deletes the data, and then Troupe's records of it. */
  readonly commands: { readonly member: readonly string[]; readonly hub: readonly string[] };
}

export function keptReportOf({ addon, cluster, objects, deleted, records }: KeptData): KeptReport {
  const commands = { member: deleteCommands([...objects, ...records.member]), hub: deleteCommands(records.hub) };
  return { addon, cluster, objects, deleted, commands };
}

export function keptLines(reports: readonly KeptReport[], format: Format): string[] {
  const shown = format === 'wide' ? reports : reports.slice(0, MOST_RECORDS);
  const more = reports.length - shown.length;
  return [
    ...shown.flatMap(({ addon, cluster, objects, deleted = 'nothing', commands }) => [
      paint('strong', `Data of ${addon} is kept on ${cluster}: ${namesOf(objects.map(describe), format)}`),
      ...indented([
        plain(`Deleted: ${deleted}`),
        plain(`To delete the rest, run on ${cluster}:`),
        ...indented(commands.member.map(plain)),
        'And on the hub:',
        ...indented(commands.hub.map(plain)),
      ]),
    ]),
    ...(more > 0 ? [paint('faint', `… and ${more} more (-o wide shows all)`)] : []),
  ];
}
