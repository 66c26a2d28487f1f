import type { VNode } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import { linkTo, type Params, setParams } from '../data/route.js';
import { appearanceOf, needingAttention } from '../model/appearance.js';
import type { Fleet } from '../model/fleet.js';
import { type Filter, FILTERS, matrixOf } from '../model/matrix.js';
import { figure, sentence } from '../model/words.js';
import { Grid } from '../parts/grid.js';
import { Callout } from '../parts/indicators.js';
import { Notice } from '../parts/notice.js';
import { Panel } from '../parts/panel.js';
import { Search } from '../parts/search.js';

const MOST_CALLOUTS = 3;

function Attention({ fleet }: { readonly fleet: Fleet }): VNode | null {
  const unhealthy = needingAttention(fleet.addons.values());
  if (unhealthy.length === 0) return null;
  return (
    <section class="stack attention" aria-label="Needs attention">
      {unhealthy.slice(0, MOST_CALLOUTS).map((addon) => {
        const { tone, icon, label } = appearanceOf(addon);
        return (
          <Callout key={addon.name} tone={tone} icon={icon}>
            <a href={linkTo('rollouts', { addon: addon.name })}>{addon.name}</a>
            <strong>{label}</strong>
            <span class="clip" title={addon.message}>
              {addon.message}
            </span>
          </Callout>
        );
      })}
      {unhealthy.length > MOST_CALLOUTS && (
        <a href={linkTo('rollouts')}>See all {unhealthy.length} add-ons that need attention</a>
      )}
    </section>
  );
}

function NoRows({ filter, hasNoMatch }: { readonly filter: Filter; readonly hasNoMatch: boolean }): VNode {
  const reset = <button onClick={() => setParams({ q: undefined, show: undefined })}>Show all clusters</button>;
  return hasNoMatch ? (
    <Notice icon="search" title="No cluster matches">
      <p>
        Search by a part of a name, by a label such as <code>env=prod</code>, or by an add-on’s full name.
      </p>
      {reset}
    </Notice>
  ) : (
    <Notice icon="check" tone="good" title={`No cluster is ${filter}`}>
      {reset}
    </Notice>
  );
}

export function FleetPage({ fleet, params }: { readonly fleet: Fleet; readonly params: Params }): VNode {
  const { q = '', cluster, addon } = params;
  const filter = FILTERS.find((each) => each === params.show) ?? 'all';
  const { columns, rows } = useMemo(() => matrixOf(fleet, q), [fleet, q]);
  const frame = useRef<HTMLDivElement>(null);
  const selected = cluster === undefined ? undefined : { cluster, addon };
  const close = (): void => {
    setParams({ cluster: undefined, addon: undefined });
    frame.current?.focus();
  };

  if (fleet.clusters.size === 0) {
    return (
      <Notice icon="grid" title="No clusters yet">
        <p>Register one, and it appears here at once.</p>
        <code class="command">troupe cluster add NAME --context CONTEXT</code>
      </Notice>
    );
  }
  return (
    <div class="fleet" onKeyDown={({ key }) => key === 'Escape' && selected && close()}>
      <h1 class="unseen">Fleet</h1>
      <Attention fleet={fleet} />
      <div class="row wrap">
        <Search value={q} label="Cluster, label=value or add-on" onLeave={() => frame.current?.focus()} />
        <div class="segments" role="group" aria-label="Which clusters to show">
          {FILTERS.map((each) => (
            <button key={each} aria-pressed={each === filter} onClick={() => setParams({ show: each })}>
              {sentence(each)}{' '}
              <span class="number toned" data-tone={each === 'failing' && rows.failing.length > 0 ? 'bad' : 'quiet'}>
                {figure(rows[each].length)}
              </span>
            </button>
          ))}
        </div>
        {fleet.addons.size === 0 && <span class="muted push">No add-ons yet. Each becomes a column.</span>}
      </div>
      <div class="split">
        <div class="card">
          {rows[filter].length > 0 ? (
            <Grid
              key={`${filter} ${q}`}
              fleet={fleet}
              rows={rows[filter]}
              columns={columns}
              selected={selected}
              onSelect={(cellRef) => setParams({ cluster: cellRef.cluster, addon: cellRef.addon })}
              frame={frame}
            />
          ) : (
            <NoRows filter={filter} hasNoMatch={rows.all.length === 0} />
          )}
        </div>
        {selected && <Panel fleet={fleet} cellRef={selected} onClose={close} />}
      </div>
      <footer class="row muted">
        <kbd>↑↓←→</kbd> move <kbd>Enter</kbd> why <kbd>Esc</kbd> close <kbd>/</kbd> search <kbd>1 2 3…</kbd> pages
      </footer>
    </div>
  );
}
