import type { Effect } from '../../operations/preview.js';
import { counted, type Format, paint, plain } from '../output.js';
import { changeLines, indented, limited, namesOf } from './views.js';

const MOST_LINES = 60;

/** Clusters whose changes differ only in their own names are shown together, with the first one's. */
export function effectLines(effects: readonly Effect[], format: Format): string[] {
  const groups = new Map<string, { readonly first: Effect; readonly clusters: string[] }>();
  for (const effect of effects) {
    const { addon, cluster, is, objects = null, note } = effect;
    const ownName = new RegExp(`\\b${cluster.replace(/\W/g, '\\$&')}\\b`, 'g');
    const key = JSON.stringify([addon, is, note, JSON.stringify(objects).replace(ownName, '')]);
    const group = groups.get(key) ?? { first: effect, clusters: [] };
    groups.set(key, group);
    group.clusters.push(cluster);
  }
  return [...groups.values()].flatMap(
    ({ first: { addon, cluster, is, objects = [], commands = [], note }, clusters }) => [
      '',
      paint('strong', `${counted(clusters.length, 'cluster')} would ${is} ${addon}: ${namesOf(clusters, format)}`),
      ...indented([
        ...(note ? [plain(`(${note})`)] : []),
        ...limited(changeLines(objects, format), format, MOST_LINES),
      ]),
      ...indented(
        commands.length > 0
          ? [
              plain(
                `To delete the kept data afterwards, run on ${cluster}${clusters.length > 1 ? ', and likewise on the others' : ''}:`,
              ),
              ...indented(commands.map(plain)),
            ]
          : [],
      ),
    ],
  );
}
