import type { Effect } from '../../operations/preview.js';
import { grouped } from '../../system/grouped.js';
import { counted, type Format, paint, plain } from '../output.js';
import { changeLines, commandLines, indented, limited, namesOf } from './views.js';

const MOST_LINES = 60;

function groupKeyOf({ addon, cluster, is, objects, note }: Effect): string {
  const ownName = new RegExp(`\\b${cluster.replace(/\W/g, '\\$&')}\\b`, 'g');
  return JSON.stringify([addon, is, note, JSON.stringify(objects ?? null).replace(ownName, '')]);
}

/** Clusters whose changes differ only in their own names are shown together, with the first one's. */
export function effectLines(effects: readonly Effect[], format: Format): string[] {
  return [...grouped(effects, groupKeyOf).values()].flatMap((group) => {
    const [{ addon, cluster, is, objects = [], commands = [], note }] = group as [Effect];
    const clusters = group.map((each) => each.cluster);
    const others = clusters.length > 1 ? ', and likewise on the others' : '';
    return [
      '',
      paint('strong', `${counted(clusters.length, 'cluster')} would ${is} ${addon}: ${namesOf(clusters, format)}`),
      ...indented([
        ...(note ? [plain(`(${note})`)] : []),
        ...limited(changeLines(objects, format), format, MOST_LINES),
        ...commandLines(`To delete the kept data afterwards, run on ${cluster}${others}:`, commands),
      ]),
    ];
  });
}
