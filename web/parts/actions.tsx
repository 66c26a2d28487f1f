import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { AddonColumn, Hold, RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { type Action, failureOf, sendAction, usePolled } from '../data/api.js';
import { approvalOf, defaultUndoOf, undoInputOf, type UndoRequest } from '../model/actions.js';
import { inOrder } from '../model/fleet.js';
import { counted, figure, sentence } from '../model/words.js';
import { Icon } from './icon.js';
import { Callout, Facts, Some } from './indicators.js';
import { Await } from './notice.js';

interface DialogProps {
  readonly addon: AddonColumn;
  readonly onClose: () => void;
}

interface ConfirmProps extends DialogProps {
  readonly title: string;
  readonly action: Action;
  /** Nothing can be confirmed without it. */
  readonly input: object | undefined;
  readonly button: string;
  readonly children: ComponentChildren;
}

type Attempt =
  | { readonly is: 'none' | 'sent' }
  /** Sending it again may help. */
  | { readonly is: 'failed'; readonly why: string }
  /** What the dialog shows no longer holds. */
  | { readonly is: 'refused'; readonly why: string };

function attemptAfter(error: unknown): Attempt {
  const { status, message } = failureOf(error);
  if (status === 409) return { is: 'refused', why: message };
  return { is: 'failed', why: status === 0 ? 'no answer came, so this may or may not have been done' : message };
}

/** Cancel has the focus, so a stray Enter changes nothing. */
function Confirm({ addon, title, action, input, button, onClose, children }: ConfirmProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [attempt, setAttempt] = useState<Attempt>({ is: 'none' });
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  const confirm = (): void => {
    setAttempt({ is: 'sent' });
    sendAction(addon.name, action, input).then(close, (error: unknown) => setAttempt(attemptAfter(error)));
  };
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={onClose}>
      <div class="stack">
        <h2 id="question">{title}</h2>
        {children}
        {'why' in attempt && (
          <Callout tone="bad" icon="failed" role="alert">
            <p>
              {sentence(attempt.why)}.
              {attempt.is === 'refused' && ' Nothing was done. Close this dialog to see the current state.'}
            </p>
          </Callout>
        )}
        <div class="row">
          <button class="push" autofocus onClick={close}>
            {attempt.is === 'refused' ? 'Close' : 'Cancel'}
          </button>
          <button
            class={action === 'approve' ? 'solid danger' : 'solid'}
            disabled={!input || attempt.is === 'sent' || attempt.is === 'refused'}
            onClick={confirm}
          >
            {button}
          </button>
        </div>
      </div>
    </dialog>
  );
}

const STILL_PAUSED = (
  <Callout tone="warn" icon="pause">
    <p>The add-on is paused, so nothing moves until it is resumed.</p>
  </Callout>
);

function Revision({ of: { revision, versions } }: { readonly of: RevisionLine }): VNode {
  return (
    <>
      revision {revision} <code class="muted">{versions.join(', ')}</code>
    </>
  );
}

/** The newest revision, under the label that is true of it. */
function newestOf({ revisions, isSpecInvalid }: RolloutDetail): Record<string, VNode | undefined> {
  const newest = revisions.at(-1);
  return {
    [isSpecInvalid ? 'The last valid spec asked for' : 'The spec asks for']: newest && <Revision of={newest} />,
  };
}

/** It has no precondition: a pause changes no cluster, and a revision that has just arrived is all the more reason. */
function Pause({ addon, onClose }: DialogProps): VNode {
  return (
    <Confirm {...{ addon, onClose }} action="pause" title={`Pause ${addon.name}?`} input={{}} button="Pause">
      <p>
        Nothing is installed, upgraded, repaired or removed until it is resumed, so a hotfix on a cluster stays in
        place.
      </p>
    </Confirm>
  );
}

/** The add-on is read once, so the revision that is resumed is the one that was shown. */
function Resume({ addon, onClose }: DialogProps): VNode {
  const loaded = usePolled<RolloutDetail>(`api/rollouts/${addon.name}`, { until: () => true });
  const input = loaded.value && { expected: loaded.value.state };
  return (
    <Confirm {...{ addon, onClose, input }} action="resume" title={`Resume ${addon.name}?`} button="Resume">
      <Await loaded={loaded} what="the revision that would be rolled out">
        {(detail) => <Facts of={{ ...newestOf(detail), Undo: detail.state.undo }} />}
      </Await>
      <p>The rollout and any removals go on, and what was changed by hand on a cluster is repaired.</p>
    </Confirm>
  );
}

function Undo({ addon, onClose, request }: DialogProps & { readonly request: UndoRequest }): VNode {
  const { seen, to } = request;
  const isTakenBack = seen.state.revision === to.revision;
  return (
    <Confirm
      {...{ addon, onClose }}
      action="undo"
      title={`Undo ${addon.name}?`}
      input={undoInputOf(request)}
      button={`Return to revision ${to.revision}`}
    >
      <Facts of={{ ...newestOf(seen), 'Clusters return to': <Revision of={to} /> }} />
      <p>
        {isTakenBack
          ? 'This takes the undo back: the spec’s revision is rolled out again.'
          : 'The spec is not edited. The undo holds until the add-on’s configs change, even if a GitOps tool applies them again.'}
      </p>
      {seen.isSpecInvalid && !isTakenBack && (
        <Callout tone="warn" icon="alert">
          <p>The add-on is invalid, and this does not fix it. It takes clusters off revision {seen.state.revision}.</p>
        </Callout>
      )}
      {seen.state.paused && STILL_PAUSED}
    </Confirm>
  );
}

function ClusterList({
  of,
  outcome,
}: {
  readonly of: readonly { readonly name: string }[];
  readonly outcome: string;
}): VNode | null {
  if (of.length === 0) return null;
  return (
    <section class="stack">
      <h3>
        {outcome} on {counted(of.length, 'cluster')}
      </h3>
      <ul class="chips">
        <Some of={of.map(({ name }) => name).sort(inOrder)} first={200}>
          {(name) => (
            <li key={name} class="chip">
              {name}
            </li>
          )}
        </Some>
      </ul>
    </section>
  );
}

/** The list is not read again once it is exact, so what is approved is what was read. The replica refuses it if it is stale. */
function Approve({ addon, onClose }: DialogProps): VNode {
  const loaded = usePolled<Hold>(`api/holds/${addon.name}`, { until: ({ exact }) => exact });
  const hold = loaded.value?.exact ? loaded.value : undefined;
  const isRevision = hold?.clusters.length === 0;
  const button = isRevision
    ? 'Roll it out'
    : hold
      ? `Remove from ${counted(hold.clusters.length, 'cluster')}`
      : 'Remove';
  return (
    <Confirm
      {...{ addon, onClose, button }}
      action="approve"
      title={isRevision ? `Approve this revision of ${addon.name}?` : `Approve removing ${addon.name}?`}
      input={hold && approvalOf(hold)}
    >
      <Await loaded={{ ...loaded, value: hold }} what="the clusters that would lose it">
        {({ clusters, revisions, deletesData, installs, why, remedy, paused }) => (
          <>
            {clusters.length > 0 && (
              <p>
                {figure(clusters.length)} of {counted(installs, 'install')} would go. They are held because {why}.
              </p>
            )}
            {revisions[0] && (
              <p>
                A revision waits on {counted(revisions.length, 'cluster')}, because {revisions[0].why}. An approval also
                counts for the clusters that get it later.
              </p>
            )}
            <p>
              {deletesData
                ? 'Claims and volumes are deleted too, because the add-on has troupe.dev/delete-data.'
                : 'Claims, volumes and the passwords that open them are kept, unless their manifests say otherwise.'}{' '}
              {remedy}.
            </p>
            <ClusterList outcome="It gets the revision" of={revisions.map(({ cluster }) => ({ name: cluster }))} />
            <ClusterList outcome="Its objects are deleted" of={clusters.filter(({ keepsObjects }) => !keepsObjects)} />
            <ClusterList outcome="Its objects stay" of={clusters.filter(({ keepsObjects }) => keepsObjects)} />
            {paused && STILL_PAUSED}
          </>
        )}
      </Await>
    </Confirm>
  );
}

export type OpenDialog =
  { readonly is: 'pause' | 'resume' | 'approve' } | { readonly is: 'undo'; readonly request: UndoRequest };

export function ActionDialog({ dialog, ...props }: DialogProps & { readonly dialog: OpenDialog }): VNode {
  if (dialog.is === 'undo') return <Undo {...props} request={dialog.request} />;
  const Dialog = { pause: Pause, resume: Resume, approve: Approve }[dialog.is];
  return <Dialog {...props} />;
}

interface ButtonsProps {
  readonly addon: AddonColumn;
  readonly detail: RolloutDetail | undefined;
  readonly openDialog: (dialog: OpenDialog) => void;
}

export function Buttons({ addon, detail, openDialog }: ButtonsProps): VNode {
  const isForbidden = detail?.mayControl === false;
  const undo = detail && defaultUndoOf(detail);
  return (
    <div class="row wrap push">
      {isForbidden && <span class="muted">You may not change this add-on</span>}
      <button disabled={isForbidden} onClick={() => openDialog({ is: addon.paused ? 'resume' : 'pause' })}>
        <Icon name={addon.paused ? 'play' : 'pause'} />
        {addon.paused ? 'Resume' : 'Pause'}
      </button>
      <button
        disabled={isForbidden || undo?.is !== 'offered'}
        title={undo?.is === 'refused' ? sentence(undo.why) : undefined}
        onClick={() => undo?.is === 'offered' && openDialog({ is: 'undo', request: undo.request })}
      >
        <Icon name="undo" />
        Undo
      </button>
      {addon.held && (
        <button class="solid" onClick={() => openDialog({ is: 'approve' })}>
          Review removal
        </button>
      )}
    </div>
  );
}
