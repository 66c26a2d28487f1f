import type { RefObject, VNode } from 'preact';
import { useLayoutEffect, useMemo, useState } from 'preact/hooks';
import type { AddonColumn, ClusterRow, InstallCell } from '../../src/api/console/wire.js';
import { useKeys } from '../data/keys.js';
import { linkTo } from '../data/route.js';
import { APPEARANCE, appearanceOf, PAUSED } from '../model/appearance.js';
import { type Fleet, installsOf, tallyOf } from '../model/fleet.js';
import { columnWidthOf, layoutOf } from '../model/layout.js';
import { briefVersion, moved, type Position, visibleRows } from '../model/matrix.js';
import { counted, figure } from '../model/words.js';
import { Icon } from './icon.js';
import { Badge, ProgressBar, Share } from './indicators.js';

const WIDEST_STRETCH = 240;

/** A cell by its names, so that the cursor stays on it while rows come and go. Without an add-on it is the cluster. */
export interface CellRef {
  readonly cluster: string;
  readonly addon?: string | undefined;
}

interface GridProps {
  readonly fleet: Fleet;
  readonly rows: readonly ClusterRow[];
  readonly columns: readonly AddonColumn[];
  readonly selected: CellRef | undefined;
  readonly onSelect: (cellRef: CellRef) => void;
  readonly frame: RefObject<HTMLDivElement | null>;
}

/** The height of what shows below the header, which is as tall as the add-ons' names need. */
const heightBelowHead = (frame: HTMLElement): number =>
  frame.clientHeight - (frame.querySelector<HTMLElement>('[role=row]')?.offsetHeight ?? 0);

function useViewport(frame: GridProps['frame']): Readonly<Record<'top' | 'height' | 'width', number>> {
  const [viewport, setViewport] = useState({ top: 0, height: 0, width: innerWidth });
  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return undefined;
    const measure = (): void =>
      setViewport({ top: element.scrollTop, height: element.clientHeight, width: element.offsetWidth });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener('scroll', measure, { passive: true });
    measure();
    return () => observer.disconnect();
  }, [frame]);
  return viewport;
}

/** Scrolls as little as brings the cell out from under the header and the names. Its row may not be drawn yet. */
function reveal(frame: HTMLElement, { row, column }: Position, rowHeight: number): void {
  const top = row * rowHeight;
  frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, top + rowHeight - heightBelowHead(frame)));
  const [names, ...headers] = frame.querySelectorAll<HTMLElement>('[role=columnheader]');
  const header = headers[column - 1];
  if (!names || !header) return;
  const rightmost = header.offsetLeft + header.offsetWidth - frame.clientWidth;
  frame.scrollLeft = Math.min(header.offsetLeft - names.offsetWidth, Math.max(frame.scrollLeft, rightmost));
}

function ColumnHead({ addon, fleet }: { readonly addon: AddonColumn; readonly fleet: Fleet }): VNode {
  const [appearance, tally] = [appearanceOf(addon), tallyOf(addon, installsOf(fleet, addon.name))];
  return (
    <div role="columnheader">
      <a tabIndex={-1} href={linkTo('rollouts', { addon: addon.name })}>
        {addon.name}
      </a>
      <ProgressBar of={tally} />
      <div class="row">
        <span class="toned" data-tone={appearance.tone === 'good' ? 'quiet' : appearance.tone} title={addon.message}>
          {appearance.label}
        </span>
        <Share of={tally} />
      </div>
    </div>
  );
}

function CellText({ cell, addon }: { readonly cell: InstallCell; readonly addon: string }): VNode {
  const { icon, label } = APPEARANCE[cell.state];
  const version = cell.state === 'Ready' && briefVersion(cell.version, addon);
  return (
    <>
      <Icon name={icon} />
      {version ? (
        <span class="version" title={cell.version}>
          <bdi>{version}</bdi>
        </span>
      ) : (
        <span>{label}</span>
      )}
    </>
  );
}

/** Draws only the rows in view. The grid itself holds the focus, so scrolling a row away cannot lose it. */
export function Grid({ fleet, rows, columns, selected, onSelect, frame }: GridProps): VNode {
  const viewport = useViewport(frame);
  const { nameWidth, rowHeight, isCompact } = useMemo(
    () => layoutOf([...fleet.clusters.values()], viewport.width),
    [fleet.clusters, viewport.width],
  );
  const widths = columns.map(({ name }) => columnWidthOf(name, viewport.width - nameWidth));
  const [lastSelected, setLastSelected] = useState(selected);
  const cellRef = selected ?? lastSelected;
  const cursor: Position = {
    row: Math.max(
      0,
      rows.findIndex(({ name }) => name === cellRef?.cluster),
    ),
    column: columns.findIndex(({ name }) => name === cellRef?.addon) + 1,
  };
  const cellAt = ({ row, column }: Position): CellRef => ({
    cluster: rows[row]?.name ?? '',
    addon: columns[column - 1]?.name,
  });

  useLayoutEffect(() => {
    if (selected) setLastSelected(selected);
    if (frame.current && cellRef) reveal(frame.current, cursor, rowHeight);
  }, [cellRef?.cluster, cellRef?.addon, rowHeight, viewport.width]);

  useKeys((event, target) => {
    // The details scroll by the same keys.
    if (!frame.current || target.closest('aside')) return false;
    const last = { row: rows.length - 1, column: columns.length };
    const next = moved(cursor, event, last, Math.max(1, Math.floor(heightBelowHead(frame.current) / rowHeight)));
    if (next) (selected ? onSelect : setLastSelected)(cellAt(next));
    else if (['Enter', ' '].includes(event.key) && target.contains(frame.current)) onSelect(cellAt(cursor));
    else return false;
    frame.current.focus();
    return true;
  });

  const cellProps = (position: Position): object => {
    const isCursor = position.row === cursor.row && position.column === cursor.column;
    return {
      id: `cell-${position.row}-${position.column}`,
      class: isCursor ? 'cursor' : undefined,
      'aria-selected': isCursor && selected?.cluster === rows[position.row]?.name,
      onClick: () => onSelect(cellAt(position)),
    };
  };

  const drawRow = (cluster: ClusterRow, row: number): VNode => (
    <div role="row" key={cluster.name} aria-rowindex={row + 2} style={{ top: `${row * rowHeight}px` }}>
      <div role="rowheader" title={cluster.outage ?? cluster.name} {...cellProps({ row, column: 0 })}>
        <span class="name">{cluster.name}</span>
        {cluster.outage !== undefined && <Badge appearance={APPEARANCE.Offline} />}
        {cluster.paused && <Badge appearance={PAUSED} />}
      </div>
      {columns.map(({ name }, index) => {
        const cell = installsOf(fleet, name).get(cluster.name);
        const appearance = cell && APPEARANCE[cell.state];
        const says = appearance ? [appearance.label, cell.why].filter(Boolean).join(': ') : 'Not installed';
        return (
          <div
            role="gridcell"
            key={name}
            data-tone={appearance?.tone}
            title={says}
            aria-label={`${name} on ${cluster.name}. ${says}`}
            {...cellProps({ row, column: index + 1 })}
          >
            {cell ? <CellText cell={cell} addon={name} /> : '–'}
          </div>
        );
      })}
    </div>
  );

  const { first, end } = visibleRows(viewport.top, viewport.height, rows.length, rowHeight);
  return (
    <div
      class="matrix"
      role="grid"
      ref={frame}
      tabIndex={0}
      aria-label="Clusters by add-ons"
      aria-rowcount={rows.length + 1}
      aria-activedescendant={`cell-${cursor.row}-${cursor.column}`}
      data-compact={isCompact}
      style={{
        '--columns': [`${nameWidth}px`, ...widths.map((width) => `minmax(${width}px, ${WIDEST_STRETCH}px)`)].join(' '),
        '--least-width': `${widths.reduce((sum, width) => sum + width, nameWidth)}px`,
        '--row-height': `${rowHeight}px`,
      }}
    >
      <div role="row" aria-rowindex={1}>
        <div role="columnheader" class="muted">
          {rows.length < fleet.clusters.size && `${figure(rows.length)} of `}
          {counted(fleet.clusters.size, 'cluster')}
        </div>
        {columns.map((addon) => (
          <ColumnHead key={addon.name} addon={addon} fleet={fleet} />
        ))}
      </div>
      <div role="rowgroup" style={{ height: `${rows.length * rowHeight}px` }}>
        {rows.slice(first, end).map((cluster, index) => drawRow(cluster, first + index))}
      </div>
    </div>
  );
}
