import type { VNode } from 'preact';
import type { RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { type Appearance, APPEARANCE } from '../model/appearance.js';
import { sentence } from '../model/words.js';
import { ActionButton } from './action-button.js';
import { Ago, Badge } from './indicators.js';

const OUTCOMES: Readonly<Record<RevisionLine['outcome'] | 'undone', Appearance>> = {
  started: { ...APPEARANCE.Waiting, label: 'Started' },
  halted: { ...APPEARANCE.Failed, label: 'Halted' },
  partial: { label: 'Partial', tone: 'warn', icon: 'alert' },
  completed: { ...APPEARANCE.Ready, label: 'Completed' },
  'rolled-back': { label: 'Rolled back', tone: 'warn', icon: 'undo' },
  undone: { label: 'Undone', tone: 'warn', icon: 'undo' },
};

export function History({ detail }: { readonly detail: RolloutDetail }): VNode {
  const from = detail.revisions.at(-1);
  if (!from) return <p class="muted">Nothing has been rolled out yet.</p>;
  const inForce = from.undoneTo ?? from.revision;
  return (
    <ol class="stack history">
      {detail.revisions.toReversed().map((to) => (
        <li key={to.revision}>
          <div class="row">
            <strong class="number">Revision {to.revision}</strong>
            <Badge appearance={OUTCOMES[to.undoneTo === undefined ? to.outcome : 'undone']} />
            <code class="clip">{to.versions.join(', ')}</code>
            <span class="clip muted" title={to.cause}>
              {to.cause}
            </span>
            <span class="muted push">{to.at && <Ago time={Date.parse(to.at)} />}</span>
            {detail.revisions.length > 1 && (
              <ActionButton
                label={`Return to revision ${to.revision}`}
                refusal={to.revision === inForce ? 'it is in force' : undefined}
                opens={{ is: 'undo', toRevision: to.revision }}
              >
                Return to it
              </ActionButton>
            )}
          </div>
          {to.notes.map((note) => (
            <p key={note} class="muted">
              {sentence(note)}
            </p>
          ))}
        </li>
      ))}
    </ol>
  );
}
