import type { RefObject, VNode } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import type { AddonColumn, ClusterRow, InstallCell } from '../../src/api/console/wire.js';
import { linkTo } from '../data/route.js';
import { APPEARANCE, appearanceOf, PAUSED } from '../model/appearance.js';
import { type Fleet, installsOf, tallyOf } from '../model/fleet.js';
import { briefVersion, moved, type Position, ROW_HEIGHT, visibleRows } from '../model/matrix.js';
import { counted, figure } from '../model/words.js';
import { Icon } from './icon.js';
import { Badge, ProgressBar, Share } from './indicators.js';

const HEAD_HEIGHT = 76;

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

function useViewport(frame: GridProps['frame']): { readonly top: number; readonly height: number } {
  const [viewport, setViewport] = useState({ top: 0, height: 0 });
  useLayoutEffect(() => {
    const element = frame.current;
    if (!element) return undefined;
    const measure = (): void => setViewport({ top: element.scrollTop, height: element.clientHeight - HEAD_HEIGHT });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener('scroll', measure, { passive: true });
    return () => observer.disconnect();
  }, [frame]);
  return viewport;
}

/** Scrolls as little as brings the cell out from under the header and the names. Its row may not be drawn yet. */
function reveal(frame: HTMLElement, { row, column }: Position): void {
  const top = row * ROW_HEIGHT;
  frame.scrollTop = Math.min(top, Math.max(frame.scrollTop, top + ROW_HEIGHT + HEAD_HEIGHT - frame.clientHeight));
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
      <a class="clip" tabIndex={-1} href={linkTo('rollouts', { addon: addon.name })} title={addon.name}>
        {addon.name}
      </a>
      <ProgressBar of={tally} />
      <div class="row">
        <span
          class="clip toned"
          data-tone={appearance.tone === 'good' ? 'quiet' : appearance.tone}
          title={addon.message}
        >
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
      <span class="clip">{version || label}</span>
    </>
  );
}

/** Draws only the rows in view. The grid itself holds the focus, so scrolling a row away cannot lose it. */
export function Grid({ fleet, rows, columns, selected, onSelect, frame }: GridProps): VNode {
  const viewport = useViewport(frame);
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
    if (frame.current && cellRef) reveal(frame.current, cursor);
  }, [cellRef?.cluster, cellRef?.addon]);

  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.altKey || event.metaKey) return;
    const last = { row: rows.length - 1, column: columns.length };
    const next = moved(cursor, event, last, Math.floor(viewport.height / ROW_HEIGHT));
    if (next) (selected ? onSelect : setLastSelected)(cellAt(next));
    else if (event.key === 'Enter' || event.key === ' ') onSelect(cellAt(cursor));
    else return;
    event.preventDefault();
  };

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
    <div role="row" key={cluster.name} aria-rowindex={row + 2} style={{ top: `${row * ROW_HEIGHT}px` }}>
      <div role="rowheader" title={cluster.outage ?? cluster.name} {...cellProps({ row, column: 0 })}>
        <span class="clip">{cluster.name}</span>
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

  const { first, end } = visibleRows(viewport.top, viewport.height, rows.length);
  return (
    <div
      class="matrix"
      role="grid"
      ref={frame}
      tabIndex={0}
      aria-label="Clusters by add-ons"
      aria-rowcount={rows.length + 1}
      aria-activedescendant={`cell-${cursor.row}-${cursor.column}`}
      onKeyDown={onKeyDown}
      style={{
        '--columns': String(columns.length),
        '--row-height': `${ROW_HEIGHT}px`,
        '--head-height': `${HEAD_HEIGHT}px`,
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
      <div role="rowgroup" style={{ height: `${rows.length * ROW_HEIGHT}px` }}>
        {rows.slice(first, end).map((cluster, index) => drawRow(cluster, first + index))}
      </div>
    </div>
  );
}
