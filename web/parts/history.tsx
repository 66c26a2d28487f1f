import type { VNode } from 'preact';
import { useContext, useLayoutEffect, useRef } from 'preact/hooks';
import type { RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { examples } from '../../src/resources/examples.js';
import { Controls } from '../data/controls.js';
import { linkTo, setParams, useRoute } from '../data/route.js';
import { type Appearance, APPEARANCE } from '../model/appearance.js';
import { ActionButton } from './action-button.js';
import { Changes, useChanges } from './changes.js';
import { Ago, Badge } from './indicators.js';

const OUTCOMES: Readonly<Record<RevisionLine['outcome'] | 'undone', Appearance>> = {
  started: { ...APPEARANCE.Waiting, label: 'Started' },
  halted: { ...APPEARANCE.Failed, label: 'Halted' },
  partial: { label: 'Partial', tone: 'warn', icon: 'alert' },
  completed: { ...APPEARANCE.Ready, label: 'Completed' },
  'rolled-back': { label: 'Rolled back', tone: 'warn', icon: 'undo' },
  undone: { label: 'Undone', tone: 'warn', icon: 'undo' },
};

const outcomeOf = ({ undoneTo, outcome }: RevisionLine): keyof typeof OUTCOMES =>
  undoneTo === undefined ? outcome : 'undone';

interface HistoryProps {
  readonly detail: RolloutDetail;
}

function Line({ detail, line }: HistoryProps & { readonly line: RevisionLine }): VNode {
  const { addon } = useContext(Controls);
  const { revision, versions, cause, at, since, inForce, whyNoReturn, notes, approvals } = line;
  return (
    <li aria-label={`Revision ${revision}`}>
      <div class="row wrap">
        <strong class="number">Revision {revision}</strong>
        <Badge appearance={OUTCOMES[outcomeOf(line)]} />
        {inForce.length > 0 && <span class="chip">In force{inForce !== 'all' && ` on ${examples(inForce)}`}</span>}
        <code>{versions.join(', ')}</code>
        <div class="row push">
          <span class="muted">{at && <Ago time={Date.parse(at)} />}</span>
          {since !== undefined && (
            <a
              href={linkTo('rollouts', { addon, from: `${since}`, to: `${revision}` })}
              aria-label={`Changes in revision ${revision}`}
            >
              Changes
            </a>
          )}
          {detail.revisions.length > 1 && (
            <ActionButton
              label={`Return to revision ${revision}`}
              refusal={whyNoReturn}
              opens={{ is: 'undo', toRevision: revision }}
            >
              Return to it
            </ActionButton>
          )}
        </div>
      </div>
      {cause && <p class="muted">{cause}</p>}
      {approvals.map(({ stage, by, at: time }) => (
        <p key={stage} class="muted">
          Approved for {stage}
          {by && ` by ${by}`}, <Ago time={Date.parse(time)} />
        </p>
      ))}
      {notes.map((note) => (
        <p key={note} class="muted">
          {note}
        </p>
      ))}
    </li>
  );
}

export function History(props: HistoryProps): VNode {
  const { revisions } = props.detail;
  if (revisions.length === 0) return <p class="muted">Nothing has been rolled out yet.</p>;
  return (
    <ol class="stack history">
      {revisions.toReversed().map((line) => (
        <Line key={line.revision} {...props} line={line} />
      ))}
    </ol>
  );
}

/** An add-on that was created again has other revisions under the same numbers. */
function Between({ from, to, uid }: { readonly from: number; readonly to: number; readonly uid: string }): VNode {
  return <Changes loaded={useChanges(useContext(Controls).addon, { of: 'revisions', from, to }, uid)} />;
}

/** The two revisions in the address. Without any, it is what the newest has changed, unless that has gone well. */
export function Comparison({ detail: { revisions, state } }: HistoryProps): VNode | null {
  const { params } = useRoute();
  const card = useRef<HTMLElement>(null);
  const isChosen = (params.from ?? params.to) !== undefined;
  useLayoutEffect(() => {
    if (isChosen) card.current?.scrollIntoView({ block: 'nearest' });
  }, [params.from, params.to]);

  const newest = revisions.at(-1);
  if (!newest) return null;
  const to = params.to ?? `${newest.revision}`;
  const from = params.from ?? revisions.find(({ revision }) => `${revision}` === to)?.since?.toString();
  if (!isChosen && (from === undefined || outcomeOf(newest) === 'completed')) return null;

  const chosen = { from: from ?? to, to };
  const numbers = revisions.map(({ revision }) => `${revision}`).toReversed();
  const unknown = Object.values(chosen).find((number) => !numbers.includes(number));
  const choice = (end: keyof typeof chosen): VNode => (
    <label class="row">
      {end} revision
      <select value={chosen[end]} onChange={(event) => setParams({ ...chosen, [end]: event.currentTarget.value })}>
        {numbers.map((number) => (
          <option key={number}>{number}</option>
        ))}
      </select>
    </label>
  );
  return (
    <section ref={card} class="card padded stack compare" aria-label="Comparison">
      <div class="row wrap">
        <h2>What changes</h2>
        {choice('from')}
        {choice('to')}
      </div>
      {unknown === undefined ? (
        <Between from={Number(chosen.from)} to={Number(to)} uid={state.uid} />
      ) : (
        <p class="muted">The history has no revision {unknown}.</p>
      )}
    </section>
  );
}
