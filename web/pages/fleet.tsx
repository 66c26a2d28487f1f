import type { VNode } from 'preact';
import { useMemo, useRef } from 'preact/hooks';
import { useKeys } from '../data/keys.js';
import { linkTo, type Params, setParams } from '../data/route.js';
import { appearanceOf, needingAttention } from '../model/appearance.js';
import type { Fleet } from '../model/fleet.js';
import { type Filter, FILTERS, matrixOf } from '../model/matrix.js';
import { type Ambiguity, type Meaning, type Query, queryOf, whyNoneOf } from '../model/search.js';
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
            <p>
              <a href={linkTo('rollouts', { addon: addon.name })}>{addon.name}</a> <strong>{label}</strong>{' '}
              {addon.message}
            </p>
          </Callout>
        );
      })}
      {unhealthy.length > MOST_CALLOUTS && (
        <a href={linkTo('rollouts')}>See all {unhealthy.length} add-ons that need attention</a>
      )}
    </section>
  );
}

const MEANT: Readonly<Record<Meaning, string>> = {
  cluster: 'a cluster’s name',
  addon: 'an add-on',
  label: 'a label’s key',
};

function OtherMeanings({ of: { word, taken, others } }: { readonly of: Ambiguity }): VNode {
  return (
    <p class="row wrap legend muted" role="status">
      “{word}” is taken as {MEANT[taken]}.
      {others.map(({ meaning, search }) => (
        <button key={meaning} class="link" onClick={() => setParams({ q: search })}>
          Take it as {MEANT[meaning]}
        </button>
      ))}
    </p>
  );
}

interface NoRowsProps {
  readonly fleet: Fleet;
  readonly query: Query;
  /** The filter that leaves nothing of what the search finds. */
  readonly emptyFilter: Filter | undefined;
}

function NoRows({ fleet, query, emptyFilter }: NoRowsProps): VNode {
  const reset = <button onClick={() => setParams({ q: undefined, show: undefined })}>Show all clusters</button>;
  if (query.is === 'valid' && emptyFilter) {
    const title = `No cluster is ${emptyFilter}${query.terms.length > 0 ? ' in this search' : ''}`;
    return (
      <Notice icon="check" tone="good" title={title}>
        {reset}
      </Notice>
    );
  }
  const isValid = query.is === 'valid';
  return (
    <Notice
      icon={isValid ? 'search' : 'alert'}
      tone={isValid ? 'quiet' : 'warn'}
      title={isValid ? 'No cluster matches' : 'The search is incomplete or invalid'}
    >
      <p>{isValid ? whyNoneOf(query.terms, fleet) : query.why}</p>
      <p>
        Search by a part of a name, by a label selector such as <code>env=prod</code>, or by an add-on’s full name.
      </p>
      {reset}
    </Notice>
  );
}

export function FleetPage({ fleet, params }: { readonly fleet: Fleet; readonly params: Params }): VNode {
  const { q = '', cluster, addon } = params;
  const filter = FILTERS.find((each) => each === params.show) ?? 'all';
  const query = useMemo(() => queryOf(q, fleet), [fleet, q]);
  const matrix = useMemo(() => (query.is === 'valid' ? matrixOf(fleet, query.terms) : undefined), [fleet, query]);
  const frame = useRef<HTMLDivElement>(null);
  const selected = cluster === undefined ? undefined : { cluster, addon };
  const close = (): void => {
    setParams({ cluster: undefined, addon: undefined });
    frame.current?.focus();
  };
  useKeys(({ key }) => {
    if (key !== 'Escape' || !selected) return false;
    close();
    return true;
  });

  if (fleet.clusters.size === 0) {
    return (
      <Notice icon="grid" title="No clusters yet">
        <p>Register one, and it appears here at once.</p>
        <code class="command">troupe cluster add NAME --context CONTEXT</code>
      </Notice>
    );
  }
  return (
    <div class="fleet">
      <h1 class="unseen">Fleet</h1>
      <Attention fleet={fleet} />
      <div class="row wrap">
        <Search
          value={q}
          label="Cluster, label selector or add-on"
          isInvalid={!matrix}
          onLeave={() => frame.current?.focus()}
        />
        <div class="segments" role="group" aria-label="Which clusters to show">
          {FILTERS.map((each) => (
            <button key={each} aria-pressed={each === filter} onClick={() => setParams({ show: each })}>
              {sentence(each)}{' '}
              {matrix && (
                <span
                  class="number toned"
                  data-tone={each === 'failing' && matrix.rows.failing.length > 0 ? 'bad' : 'quiet'}
                >
                  {figure(matrix.rows[each].length)}
                </span>
              )}
            </button>
          ))}
        </div>
        {fleet.addons.size === 0 && <span class="muted push">No add-ons yet. Each becomes a column.</span>}
      </div>
      {query.is === 'valid' && query.ambiguities.map((each) => <OtherMeanings of={each} />)}
      {selected && addon !== undefined && !fleet.addons.has(addon) && (
        <Callout tone="warn" icon="search" role="status">
          <p>There is no add-on {addon}, so the details are the cluster’s.</p>
        </Callout>
      )}
      <div class="split">
        <div class="card">
          {matrix && matrix.rows[filter].length > 0 ? (
            <Grid
              key={`${filter} ${q}`}
              fleet={fleet}
              rows={matrix.rows[filter]}
              columns={matrix.columns}
              selected={selected}
              onSelect={(cellRef) => setParams({ cluster: cellRef.cluster, addon: cellRef.addon })}
              frame={frame}
            />
          ) : (
            <NoRows fleet={fleet} query={query} emptyFilter={matrix?.rows.all.length ? filter : undefined} />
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
