import type { VNode } from 'preact';
import type { ReplicaCard } from '../../src/api/console/wire.js';
import { usePolled } from '../data/api.js';
import { linkTo, type Params } from '../data/route.js';
import { type Appearance, APPEARANCE } from '../model/appearance.js';
import { inOrder } from '../model/fleet.js';
import { counted, figure } from '../model/words.js';
import { Ago, Badge, Some } from '../parts/indicators.js';
import { Await, Notice } from '../parts/notice.js';
import { Search } from '../parts/search.js';

const STATES: Readonly<Record<ReplicaCard['state'], Appearance>> = {
  working: { ...APPEARANCE.Ready, label: 'Working' },
  idle: { ...APPEARANCE.Waiting, label: 'Idle' },
  'standing-in': { ...APPEARANCE.Removing, label: 'Drained, but standing in' },
  unable: { ...APPEARANCE.Offline, label: 'Takes no work' },
  draining: { ...APPEARANCE.Removing, label: 'Draining' },
  drained: { ...APPEARANCE.Removing, label: 'Drained' },
  lost: { ...APPEARANCE.Failed, label: 'Lost' },
};

const kindOf = (address: string): string => address.slice(0, address.indexOf('/'));

function Kind({ kind, actors }: { readonly kind: string; readonly actors: readonly string[] }): VNode {
  return (
    <div class="stack">
      <h3>
        {kind} · {figure(actors.length)}
      </h3>
      <ul class="chips">
        <Some of={actors} first={24}>
          {(actor) => (
            <li key={actor}>
              <a class="chip" title={`Traces of ${actor}`} href={linkTo('traces', { q: actor })}>
                {actor.slice(kind.length + 1)}
              </a>
            </li>
          )}
        </Some>
      </ul>
    </div>
  );
}

function Replica({ card, search }: { readonly card: ReplicaCard; readonly search: string }): VNode {
  const found = card.actors.filter((actor) => actor.includes(search)).sort(inOrder);
  return (
    <section class="card padded stack" aria-label={card.replica}>
      <div class="row wrap">
        <h2>{card.replica}</h2>
        <Badge appearance={STATES[card.state]} />
        <span class="number push">{counted(card.actors.length, 'actor')}</span>
      </div>
      <p class="muted">
        {card.startedAt && (
          <>
            Started <Ago time={Date.parse(card.startedAt)} /> ·{' '}
          </>
        )}
        {card.backlog > 0 ? `Batches of mail waiting: ${figure(card.backlog)}` : 'No mail waiting'}
      </p>
      {[...new Set(found.map(kindOf))].map((kind) => (
        <Kind key={kind} kind={kind} actors={found.filter((actor) => kindOf(actor) === kind)} />
      ))}
      {search && found.length === 0 && <p class="muted">None of its actors matches.</p>}
    </section>
  );
}

export function NoReplica(): VNode {
  return (
    <Notice icon="alert" tone="warn" title="No replica has a session">
      <p>No actor is running. If Redis has just restarted, the replicas join again in a few seconds.</p>
    </Notice>
  );
}

export function ReplicasPage({ params: { q = '' } }: { readonly params: Params }): VNode {
  const loaded = usePolled<ReplicaCard[]>('api/replicas');
  return (
    <div class="page">
      <div class="row wrap">
        <h1>Replicas</h1>
        <div class="push">
          <Search value={q} label="Find an actor" />
        </div>
      </div>
      <Await loaded={loaded} what="the replicas">
        {(cards) =>
          cards.length > 0 ? (
            <div class="replicas">
              {cards.map((card) => (
                <Replica key={card.session} card={card} search={q.trim().toLowerCase()} />
              ))}
            </div>
          ) : (
            <NoReplica />
          )
        }
      </Await>
    </div>
  );
}
