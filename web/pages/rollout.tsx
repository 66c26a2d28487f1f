import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { AddonColumn, RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { usePolled, useSettled } from '../data/api.js';
import { linkTo } from '../data/route.js';
import { causesOf, versionsOf } from '../model/causes.js';
import { type Installs, tallyOf } from '../model/fleet.js';
import { type Look, lookOf, LOOKS, messageOf, PAUSED } from '../model/looks.js';
import { counted, figure } from '../model/words.js';
import { Ago, Badge, Callout, Facts, Legend, ProgressBar, Some } from '../parts/marks.js';
import { Await } from '../parts/notice.js';
import { Runner } from '../parts/panel.js';
import { Ask, Buttons, type Question } from '../parts/steering.js';

interface RolloutProps {
  readonly addon: AddonColumn;
  readonly installs: Installs;
}

const OUTCOMES: Readonly<Record<RevisionLine['outcome'] | 'undone', Look>> = {
  started: { ...LOOKS.waiting, label: 'Started' },
  halted: { ...LOOKS.failing, label: 'Halted' },
  completed: { ...LOOKS.current, label: 'Completed' },
  'rolled-back': { label: 'Rolled back', tone: 'warn', icon: 'undo' },
  undone: { label: 'Undone', tone: 'warn', icon: 'undo' },
};

function Progress({ addon, installs }: RolloutProps): VNode {
  return (
    <section class="card padded stack" aria-label="Progress">
      <div class="row wrap">
        <p>
          <span class="headline number">{figure(tallyOf(installs).current)}</span>
          <span class="muted"> of {counted(installs.size, 'cluster')} up to date</span>
        </p>
        <div class="row legend push">
          <a href={linkTo('fleet', { q: addon.name })}>In the matrix</a>
          <a href={linkTo('traces', { q: addon.name })}>Traces</a>
        </div>
      </div>
      <ProgressBar installs={installs} thick />
      <Legend installs={installs} />
    </section>
  );
}

function Causes({ addon, installs }: RolloutProps): VNode | null {
  const causes = useMemo(() => causesOf(installs), [installs]);
  if (causes.length === 0) return null;
  return (
    <section class="card padded stack">
      <h2>Why clusters are behind</h2>
      <ul class="stack causes">
        <Some of={causes} first={10}>
          {({ state, why, clusters }) => (
            <li key={state + why}>
              <Badge
                look={{ ...LOOKS[state], label: `${figure(clusters.length)} ${LOOKS[state].label.toLowerCase()}` }}
              />
              <p>{why}</p>
              <ul class="chips">
                <Some of={clusters} first={12}>
                  {(cluster) => (
                    <li key={cluster}>
                      <a class="chip" href={linkTo('fleet', { cluster, addon: addon.name })}>
                        {cluster}
                      </a>
                    </li>
                  )}
                </Some>
              </ul>
            </li>
          )}
        </Some>
      </ul>
    </section>
  );
}

function History({
  detail,
  ask,
}: {
  readonly detail: RolloutDetail;
  readonly ask: (question: Question) => void;
}): VNode {
  const from = detail.revisions.at(-1);
  if (!from) return <p class="muted">Nothing has been rolled out yet.</p>;
  const inForce = from.undoneTo ?? from.revision;
  return (
    <ol class="stack history">
      {detail.revisions.toReversed().map((to) => (
        <li key={to.revision} class="row">
          <strong class="number">Revision {to.revision}</strong>
          <Badge look={OUTCOMES[to.undoneTo === undefined ? to.outcome : 'undone']} />
          <code class="clip">{to.versions.join(', ')}</code>
          <span class="clip muted" title={to.cause}>
            {to.cause}
          </span>
          <span class="muted push">{to.at && <Ago time={Date.parse(to.at)} />}</span>
          {detail.maySteer && detail.revisions.length > 1 && (
            <button
              disabled={to.revision === inForce}
              aria-label={`Return to revision ${to.revision}`}
              onClick={() => ask({ is: 'undo', request: { seen: detail, to, isChosen: true } })}
            >
              Return to it
            </button>
          )}
        </li>
      ))}
    </ol>
  );
}

function Plan({ addon, installs, runners = {} }: RolloutProps & Partial<Pick<RolloutDetail, 'runners'>>): VNode {
  const actor = `addon/${addon.name}`;
  const versions = useMemo(() => versionsOf(installs), [installs]);
  const settings = { Replica: actor in runners && <Runner actor={actor} of={runners} />, ...addon.controls };
  return (
    <div class="stack">
      {versions.length > 0 && (
        <section class="card padded stack">
          <h2>Versions given out</h2>
          <ul class="stack">
            <Some of={versions} first={6}>
              {([version, clusters]) => (
                <li key={version} class="row">
                  <code class="clip">{version}</code>
                  <span class="number muted push">{counted(clusters, 'cluster')}</span>
                </li>
              )}
            </Some>
          </ul>
        </section>
      )}
      {addon.placements.map(({ name, strategy, wanted, lastGood, stalled }) => (
        <section key={name} class="card padded stack">
          <h2>Placement {name}</h2>
          <Facts
            of={{
              Strategy: strategy,
              'In the spec': wanted && <code>{wanted}</code>,
              'Last good': lastGood && <code>{lastGood}</code>,
              Stalled: stalled !== addon.message && stalled,
            }}
          />
        </section>
      ))}
      {Object.values(settings).some(Boolean) && (
        <section class="card padded" aria-label="Settings">
          <Facts of={settings} />
        </section>
      )}
    </div>
  );
}

export function Rollout({ addon, installs }: RolloutProps): VNode {
  const [question, ask] = useState<Question | undefined>(undefined);
  const settled = useSettled(addon, 200);
  // It is read again when a dialog closes, so that an action which was refused as stale can be tried afresh.
  const when = useMemo(() => [settled, question], [settled, question]);
  const loaded = usePolled<RolloutDetail>(`api/rollouts/${addon.name}`, { when });
  const look = lookOf(addon);
  return (
    <div class="page">
      <div class="row wrap">
        <h1>{addon.name}</h1>
        <Badge look={look} />
        {addon.paused && look !== PAUSED && <Badge look={PAUSED} />}
        <Buttons addon={addon} detail={loaded.value} ask={ask} />
      </div>
      {addon.description && <p class="muted">{addon.description}</p>}
      {addon.message && addon.reason !== 'Completed' && (
        <Callout tone={look.tone} icon={look.icon}>
          <p>{messageOf(addon)}</p>
        </Callout>
      )}
      <div class="columns">
        <div class="stack">
          <Progress addon={addon} installs={installs} />
          <Causes addon={addon} installs={installs} />
          <section class="card padded stack">
            <h2>History</h2>
            <Await loaded={loaded} what="the history">
              {(detail) => <History detail={detail} ask={ask} />}
            </Await>
          </section>
        </div>
        <Plan addon={addon} installs={installs} runners={loaded.value?.runners} />
      </div>
      {question && <Ask question={question} addon={addon} onClose={() => ask(undefined)} />}
    </div>
  );
}
