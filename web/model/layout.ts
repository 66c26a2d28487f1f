import type { ClusterRow } from '../../src/api/console/wire.js';
import { ROW_HEIGHT } from './matrix.js';

// In pixels, as matrix.css draws them. Clusters' names are in a font of fixed width, so their size needs no measuring.
const CHARACTER = 7.3;
const LINE = 14;
const PADDING = 26;
const BADGE = { whole: 90, iconOnly: 36 };
const NAMES = { least: 140, greatestShare: 0.5 };
const COLUMN = { least: 148, most: 320 };
const COMPACT_BELOW = 600;

export interface Layout {
  readonly nameWidth: number;
  /** All rows have one height, so that any of thousands can be placed without drawing the others. */
  readonly rowHeight: number;
  /** Whether the badges beside a name lose their words. */
  readonly isCompact: boolean;
}

/** Makes room for every name in full: on one line if the frame is wide enough, and otherwise on several. */
export function layoutOf(clusters: readonly ClusterRow[], frameWidth: number): Layout {
  const isCompact = frameWidth < COMPACT_BELOW;
  const beside = ({ outage, paused }: ClusterRow): number =>
    PADDING + [outage !== undefined, paused].filter(Boolean).length * (isCompact ? BADGE.iconOnly : BADGE.whole);
  const most = (of: (cluster: ClusterRow) => number): number => clusters.reduce((n, each) => Math.max(n, of(each)), 0);
  const wanted = most((cluster) => Math.ceil(cluster.name.length * CHARACTER) + 1 + beside(cluster));
  const nameWidth = Math.max(NAMES.least, Math.min(wanted, Math.floor(frameWidth * NAMES.greatestShare)));
  const lines = most((cluster) =>
    Math.ceil(cluster.name.length / Math.floor((nameWidth - beside(cluster)) / CHARACTER)),
  );
  return { nameWidth, rowHeight: Math.max(ROW_HEIGHT, lines * LINE + 4), isCompact };
}

/** A long name widens its column, though never past the `room` beside the clusters' names. The rest of it wraps. */
export function columnWidthOf(addon: string, room: number): number {
  return Math.max(COLUMN.least, Math.min(Math.ceil(addon.length * CHARACTER) + PADDING, COLUMN.most, room));
}
