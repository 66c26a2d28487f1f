import type { VNode } from 'preact';
import type { ClusterRow, ConditionLine, Detail, Standing } from '../../src/api/console/wire.js';
import { usePolled, useSettled } from '../data/api.js';
import { linkTo, withQuery } from '../data/route.js';
import { type Fleet, installsOf } from '../model/fleet.js';
import { type Look, LOOKS, PAUSED } from '../model/looks.js';
import type { Spot } from './grid.js';
import { Icon } from './icon.js';
import { Ago, Badge, Callout, Facts } from './marks.js';
import { Await } from './notice.js';

const ABSENT: Look = { ...LOOKS.removing, tone: 'quiet', label: 'Not installed' };

function Verdict({ look, why }: { readonly look: Look; readonly why: string }): VNode {
  return (
    <Callout tone={look.tone} icon={look.icon} role="status">
      <div>
        <strong class="toned">{look.label}</strong>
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
  readonly of: readonly ConditionLine[];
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
              <span class="clip" title={type}>
                {type}
              </span>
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

export function Runner({ actor, of }: { readonly actor: string; readonly of: Detail['runners'] }): VNode {
  return <a href={linkTo('replicas', { q: actor })}>{of[actor]}</a>;
}

interface AboutProps {
  readonly cluster: ClusterRow;
  readonly addon: string | undefined;
  readonly standing: Standing | undefined;
}

function Particulars({ cluster, addon, standing }: AboutProps): VNode {
  const path = withQuery('api/detail', { cluster: cluster.name, addon });
  const settled = useSettled(path, 150);
  const loaded = usePolled<Detail>(settled, { when: standing });
  const runner = (actor: string, { runners }: Detail): VNode | false =>
    actor in runners && <Runner actor={actor} of={runners} />;
  return (
    <Await loaded={settled === path ? loaded : {}} what="the details">
      {(detail) => (
        <>
          <Facts
            of={{
              Given: standing?.version && <code>{standing.version}</code>,
              'Last applied': detail.applied && detail.applied !== standing?.version && <code>{detail.applied}</code>,
              Kubernetes: cluster.kubernetes,
              'Cluster’s replica': runner(`cluster/${cluster.name}`, detail),
              'Add-on’s replica': runner(`addon/${addon ?? ''}`, detail),
            }}
          />
          <Conditions of={detail.conditions} said={standing?.why ?? cluster.outage} />
        </>
      )}
    </Await>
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

function About({ cluster, addon, standing }: AboutProps): VNode {
  return (
    <>
      {standing && <Verdict look={LOOKS[standing.state]} why={standing.why} />}
      {addon !== undefined && !standing && <Verdict look={ABSENT} why="The command below says why not." />}
      {cluster.outage !== undefined && (
        <Verdict look={{ ...LOOKS.offline, label: 'The cluster is offline' }} why={cluster.outage} />
      )}
      <div class="row wrap legend">
        {addon !== undefined && <a href={linkTo('rollouts', { addon })}>Rollout of {addon}</a>}
        <a href={linkTo('traces', { q: cluster.name })}>Traces of {cluster.name}</a>
      </div>
      <Particulars cluster={cluster} addon={addon} standing={standing} />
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
  readonly spot: Spot;
  readonly onClose: () => void;
}

/** Why a cell is as it is. Names come from the address bar, so a command is offered only for those that exist. */
export function Panel({ fleet, spot, onClose }: PanelProps): VNode {
  const cluster = fleet.clusters.get(spot.cluster);
  const addon = fleet.addons.get(spot.addon ?? '')?.name;
  return (
    <aside class="card stack panel" aria-label="Details">
      <div class="row">
        <h2>{addon === undefined ? spot.cluster : `${addon} on ${spot.cluster}`}</h2>
        {cluster?.paused && <Badge look={PAUSED} />}
        <button class="bare push" aria-label="Close the details" onClick={onClose}>
          <Icon name="cross" />
        </button>
      </div>
      {cluster ? (
        <About cluster={cluster} addon={addon} standing={installsOf(fleet, addon ?? '').get(cluster.name)} />
      ) : (
        <p class="muted">There is no such cluster.</p>
      )}
    </aside>
  );
}
