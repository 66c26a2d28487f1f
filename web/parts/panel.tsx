import type { VNode } from 'preact';
import type { ClusterRow, Detail, InstallCell } from '../../src/api/console/wire.js';
import { isFailing } from '../../src/domain/reasons.js';
import { usePolled, useSettled } from '../data/api.js';
import { linkTo, withQuery } from '../data/route.js';
import { type Appearance, APPEARANCE, PAUSED } from '../model/appearance.js';
import { type Fleet, installsOf } from '../model/fleet.js';
import { Objects, useChanges, Withheld } from './changes.js';
import type { CellRef } from './grid.js';
import { Icon } from './icon.js';
import { Ago, Badge, Callout, Facts } from './indicators.js';
import { Await } from './notice.js';

const ABSENT: Appearance = { ...APPEARANCE.Removing, tone: 'quiet', label: 'Not installed' };

function StateCallout({ appearance, why }: { readonly appearance: Appearance; readonly why: string }): VNode {
  return (
    <Callout tone={appearance.tone} icon={appearance.icon} role="status">
      <div>
        <strong class="toned">{appearance.label}</strong>
        <p>{why}</p>
      </div>
    </Callout>
  );
}

/** A message that was `said` above is not repeated. */
function Conditions({
  of,
  said,
}: {
  readonly of: Detail['conditions'];
  readonly said: string | undefined;
}): VNode | null {
  if (of.length === 0) return null;
  return (
    <section class="stack">
      <h3>Conditions</h3>
      <ul class="stack conditions">
        {of.map(({ type, status, reason, message, lastTransitionTime }) => (
          <li key={type}>
            <div class="row">
              <span class="whole">{type}</span>
              <span class="chip number">{status}</span>
              <span class="muted push">
                <Ago time={Date.parse(lastTransitionTime)} />
              </span>
            </div>
            <p>{message === said || !message ? reason : `${reason}: ${message}`}</p>
          </li>
        ))}
      </ul>
    </section>
  );
}

/** For a row of `Facts`. */
export function ownerOf(actor: string, owners: Detail['owners']): VNode | undefined {
  if (owners.is === 'unknown') return <span class="muted">Unknown. {owners.why}</span>;
  const replica = owners.byActor[actor];
  return replica === undefined ? undefined : <a href={linkTo('replicas', { q: actor })}>{replica}</a>;
}

interface AboutProps {
  readonly cluster: ClusterRow;
  readonly addon: string | undefined;
  readonly cell: InstallCell | undefined;
}

function Details({ cluster, addon, cell }: AboutProps): VNode {
  const path = withQuery('api/detail', { cluster: cluster.name, addon });
  const settled = useSettled(path, 150);
  const loaded = usePolled<Detail>(settled, { when: cell });
  return (
    <Await loaded={settled === path ? loaded : {}} what="the details">
      {(detail) => (
        <>
          <Facts
            of={{
              Given: cell?.version && <code>{cell.version}</code>,
              'Last applied': detail.applied && detail.applied !== cell?.version && <code>{detail.applied}</code>,
              Kubernetes: cluster.kubernetes,
              'Cluster’s replica': ownerOf(`cluster/${cluster.name}`, detail.owners),
              'Add-on’s replica': addon !== undefined && ownerOf(`addon/${addon}`, detail.owners),
            }}
          />
          <Conditions of={detail.conditions} said={cell?.why ?? cluster.outage} />
        </>
      )}
    </Await>
  );
}

/** On a cluster that is not ready, what has changed is the likeliest cause. */
function ChangedSince({ cluster, addon, cell }: Record<'cluster' | 'addon', string> & { cell: InstallCell }): VNode {
  const place = `${addon} ${cluster}`;
  // A held arrow key passes many cells, and none of them needs a render.
  const isSettled = useSettled(place, 150) === place;
  const loaded = useChanges(addon, isSettled ? { of: 'cluster', cluster } : undefined, cell.version);
  return (
    <div class="changes">
      <Await loaded={loaded} what="the changes">
        {({ groups: [changed], omitted, since, withheld }) =>
          (changed ?? omitted[0]) && (
            <section class="stack" aria-label="Changes">
              <h3>Changed since revision {since}, the last good one</h3>
              {changed ? <Objects of={changed} /> : <p class="muted">It took too long to compare them.</p>}
              <Withheld why={withheld} />
            </section>
          )
        }
      </Await>
    </div>
  );
}

function Labels({ of: { labels } }: { readonly of: ClusterRow }): VNode {
  return (
    <section class="stack">
      <h3>Labels</h3>
      <div class="chips">
        {Object.entries(labels).map(([key, value]) => (
          <a key={key} class="chip" href={linkTo('fleet', { q: `${key}=${value}` })}>
            {key}={value}
          </a>
        ))}
      </div>
    </section>
  );
}

function About({ cluster, addon, cell }: AboutProps): VNode {
  const isUnwell = cell && (isFailing(cell.state) || cell.state === 'Progressing' || cell.state === 'Held');
  return (
    <>
      {cell && <StateCallout appearance={APPEARANCE[cell.state]} why={cell.why} />}
      {addon !== undefined && !cell && <StateCallout appearance={ABSENT} why="The command below says why not." />}
      {cluster.outage !== undefined && (
        <StateCallout appearance={{ ...APPEARANCE.Offline, label: 'The cluster is offline' }} why={cluster.outage} />
      )}
      {addon !== undefined && isUnwell && <ChangedSince cluster={cluster.name} addon={addon} cell={cell} />}
      <div class="row wrap legend">
        {addon !== undefined && <a href={linkTo('rollouts', { addon })}>Rollout of {addon}</a>}
        <a href={linkTo('traces', { q: cluster.name })}>Traces of {cluster.name}</a>
      </div>
      <Details cluster={cluster} addon={addon} cell={cell} />
      {addon === undefined ? (
        <Labels of={cluster} />
      ) : (
        <code class="command">
          troupe explain {addon} {cluster.name}
        </code>
      )}
    </>
  );
}

interface PanelProps {
  readonly fleet: Fleet;
  readonly cellRef: CellRef;
  readonly onClose: () => void;
}

/** Why a cell is as it is. Names come from the address bar, so a command is offered only for those that exist. */
export function Panel({ fleet, cellRef, onClose }: PanelProps): VNode {
  const cluster = fleet.clusters.get(cellRef.cluster);
  const addon = fleet.addons.get(cellRef.addon ?? '')?.name;
  return (
    <aside class="card stack panel" aria-label="Details">
      <div class="row">
        <h2>{addon === undefined ? cellRef.cluster : `${addon} on ${cellRef.cluster}`}</h2>
        {cluster?.paused && <Badge appearance={PAUSED} />}
        <button class="bare push" aria-label="Close the details" onClick={onClose}>
          <Icon name="cross" />
        </button>
      </div>
      {cluster ? (
        <About cluster={cluster} addon={addon} cell={installsOf(fleet, addon ?? '').get(cluster.name)} />
      ) : (
        <p class="muted">There is no such cluster.</p>
      )}
    </aside>
  );
}
