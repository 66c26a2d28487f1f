import type { ComponentChildren, VNode } from 'preact';
import { useContext, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { type Action, failureOf, sendAction } from '../data/api.js';
import { Controls, readRights } from '../data/controls.js';
import { describeChange, isSameOffer, type Offer } from '../model/actions.js';
import { sentence } from '../model/words.js';
import { Denial, GuardedButton } from '../parts/action-button.js';
import { Callout } from '../parts/indicators.js';

interface ConfirmProps {
  readonly title: string;
  readonly action: Action;
  /** Absent while it is being read. */
  readonly offer: Offer | undefined;
  /** What the viewer has chosen within the dialog. Another choice is a new question, and not a change. */
  readonly choice?: string | undefined;
  readonly button: string;
  readonly children: ComponentChildren;
}

type Attempt =
  | { readonly is: 'none' | 'sent' }
  /** `denied` is for want of a right, which the dialog names for as long as it is missing. */
  | { readonly is: 'failed' | 'denied'; readonly why: string };

async function attemptAfter(error: unknown, addon: string): Promise<Attempt> {
  const { status, message } = failureOf(error);
  if (status === 0) return { is: 'failed', why: 'no answer came, so this may or may not have been done' };
  if (status === 409) return { is: 'failed', why: `${message}. Nothing was done` };
  // An admission policy, or a replica that only observes, answers 403 too.
  const rights = status === 403 ? await readRights(addon).catch(() => undefined) : undefined;
  return rights?.denial ? { is: 'denied', why: rights.denial } : { is: 'failed', why: message };
}

interface Review {
  /** What has changed since the viewer last read the dialog. It stays once they have, so that nothing moves under the pointer. */
  readonly change: string | undefined;
  readonly isRead: boolean;
  readonly toggle: () => void;
}

/** Worked out while rendering, so that no frame shows a new offer with the button still enabled. */
function useReview(offer: Offer | undefined, choice: string | undefined): Review {
  const first = useRef<{ readonly offer: Offer; readonly choice: string | undefined }>(undefined);
  const [accepted, accept] = useState<{ readonly offer: Offer; readonly change: string; readonly since: unknown }>();
  if (first.current?.choice !== choice) first.current = undefined;
  if (offer) first.current ??= { offer, choice };
  const last = accepted?.since === first.current ? accepted : undefined;
  const read = last?.offer ?? first.current?.offer;
  if (!offer || !read || isSameOffer(read, offer)) {
    return { change: last?.change, isRead: true, toggle: () => accept(undefined) };
  }
  const change = describeChange(read, offer);
  return { change, isRead: false, toggle: () => accept({ offer, change, since: first.current }) };
}

/** Follows its offer, and confirms only one that the viewer has read. Cancel has the focus, so a stray Enter changes nothing. */
export function Confirm({ title, action, offer, choice, button, children }: ConfirmProps): VNode {
  const { addon, refresh, open, ...controls } = useContext(Controls);
  const dialog = useRef<HTMLDialogElement>(null);
  const [attempt, setAttempt] = useState<Attempt>({ is: 'none' });
  const { change, isRead, toggle } = useReview(offer, choice);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // Once the page has read the rights again, it knows better than the attempt.
  useLayoutEffect(() => setAttempt((last) => (last.is === 'denied' ? { is: 'none' } : last)), [controls.rights]);
  const denial = attempt.is === 'denied' ? attempt.why : controls.rights?.denial;
  const close = (): void => dialog.current?.close();
  const send = (input: object): void => {
    setAttempt({ is: 'sent' });
    sendAction(addon, action, input).then(close, async (error: unknown) => {
      setAttempt(await attemptAfter(error, addon));
      refresh();
    });
  };
  // The effect of the viewer's own action may arrive before its answer.
  const shown = attempt.is === 'sent' ? undefined : offer;
  const input = shown?.is === 'offered' && isRead ? shown.input : undefined;
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => open(undefined)}>
      <div class="stack">
        <h2 id="question">{title}</h2>
        <div class="stack details">{children}</div>
        {attempt.is === 'failed' && (
          <Callout tone="bad" icon="failed" role="alert">
            <p>{sentence(attempt.why)}.</p>
          </Callout>
        )}
        {shown?.is === 'withdrawn' && (
          <Callout tone="warn" icon="alert" role="alert">
            <p>{sentence(shown.why)}.</p>
          </Callout>
        )}
        {change && shown?.is === 'offered' && (
          <Callout tone="warn" icon="alert" role="alert">
            <div class="stack">
              <p>{change}</p>
              <label class="row">
                <input type="checkbox" checked={isRead} onChange={toggle} />I have read it as it is now
              </label>
            </div>
          </Callout>
        )}
        {denial && <Denial why={denial} role="alert" />}
        <div class="row wrap">
          <button class="push" autofocus onClick={close}>
            {shown?.is === 'withdrawn' ? 'Close' : 'Cancel'}
          </button>
          <GuardedButton
            class={action === 'approve' ? 'solid danger' : 'solid'}
            denial={denial}
            refusal={
              shown?.is === 'withdrawn' ? shown.why : isRead ? undefined : 'first say that you have read the change'
            }
            onPress={input && (() => send(input))}
          >
            {button}
          </GuardedButton>
        </div>
      </div>
    </dialog>
  );
}
