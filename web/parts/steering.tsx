import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { AddonColumn, Hold, RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { type Action, failureOf, steer, usePolled } from '../data/api.js';
import { inOrder } from '../model/fleet.js';
import { counted, figure, sentence } from '../model/words.js';
import { Icon } from './icon.js';
import { Callout, Facts, Some } from './marks.js';
import { Await } from './notice.js';

interface Dialogue {
  readonly addon: AddonColumn;
  readonly onClose: () => void;
}

interface ConfirmProps extends Dialogue {
  readonly title: string;
  readonly action: Action;
  /** Nothing can be confirmed without it. */
  readonly input: object | undefined;
  readonly button: string;
  readonly children: ComponentChildren;
}

/** Cancel has the focus, so a stray Enter changes nothing. */
function Confirm({ addon, title, action, input, button, onClose, children }: ConfirmProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const [attempt, setAttempt] = useState<{ readonly isBusy: boolean; readonly problem?: string }>({ isBusy: false });
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const close = (): void => dialog.current?.close();
  const confirm = (): void => {
    setAttempt({ isBusy: true });
    steer(addon.name, action, input).then(close, (error: unknown) => {
      const { status, message } = failureOf(error);
      const problem = status === 0 ? 'no answer came, so this may or may not have been done' : message;
      setAttempt({ isBusy: false, problem });
    });
  };
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={onClose}>
      <div class="stack">
        <h2 id="question">{title}</h2>
        {children}
        {attempt.problem && (
          <Callout tone="bad" icon="failed" role="alert">
            <p>{sentence(attempt.problem)}</p>
          </Callout>
        )}
        <div class="row">
          <button class="push" autofocus onClick={close}>
            Cancel
          </button>
          <button
            class={action === 'approve' ? 'solid danger' : 'solid'}
            disabled={!input || attempt.isBusy}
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

function PauseOrResume({ addon, onClose }: Dialogue): VNode {
  // The question stays as it was asked, even if a colleague answers it first.
  const [action] = useState<Action>(addon.paused ? 'resume' : 'pause');
  return (
    <Confirm
      {...{ addon, onClose, action }}
      title={`${sentence(action)} ${addon.name}?`}
      input={{}}
      button={sentence(action)}
    >
      <p>
        {action === 'pause'
          ? 'Nothing is installed, upgraded, repaired or removed until it is resumed, so a hotfix on a cluster stands.'
          : 'The rollout and any removals go on, and what was changed by hand on a cluster is repaired.'}
      </p>
    </Confirm>
  );
}

export interface Way {
  readonly from: RevisionLine;
  readonly to: RevisionLine;
}

function Undo({ addon, onClose, way: { from, to } }: Dialogue & { readonly way: Way }): VNode {
  const named = ({ revision, versions }: RevisionLine): VNode => (
    <>
      revision {revision} <code class="muted">{versions.join(', ')}</code>
    </>
  );
  const button = `Return to revision ${to.revision}`;
  return (
    <Confirm
      {...{ addon, onClose, button }}
      action="undo"
      title={`Undo ${addon.name}?`}
      input={{ toRevision: to.revision }}
    >
      <Facts of={{ 'The spec asks for': named(from), 'Clusters return to': named(to) }} />
      <p>
        {from.revision === to.revision
          ? 'This takes the undo back: the spec’s revision is rolled out again.'
          : 'The spec is not edited. The undo holds until the add-on’s configs change, even if a GitOps tool applies them again.'}
      </p>
      {addon.paused && STILL_PAUSED}
    </Confirm>
  );
}

function Victims({ of, fate }: { readonly of: Hold['clusters']; readonly fate: string }): VNode | null {
  if (of.length === 0) return null;
  return (
    <section class="stack">
      <h3>
        {fate} on {counted(of.length, 'cluster')}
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

/** The list stands still once it is exact, so what is approved is what was read. The replica refuses a stale id. */
function Approve({ addon, onClose }: Dialogue): VNode {
  const loaded = usePolled<Hold>(`api/holds/${addon.name}`, { until: ({ exact }) => exact });
  const hold = loaded.value?.exact ? loaded.value : undefined;
  const button = hold ? `Remove from ${counted(hold.clusters.length, 'cluster')}` : 'Remove';
  return (
    <Confirm
      {...{ addon, onClose, button }}
      action="approve"
      title={`Approve removing ${addon.name}?`}
      input={hold && { id: hold.id }}
    >
      <Await loaded={{ ...loaded, value: hold }} what="the clusters that would lose it">
        {({ clusters, installs, why, remedy, paused }) => (
          <>
            <p>
              {figure(clusters.length)} of {counted(installs, 'install')} would go. They are held because {why}.{' '}
              {remedy}.
            </p>
            <Victims fate="Its objects are deleted" of={clusters.filter(({ keepsObjects }) => !keepsObjects)} />
            <Victims fate="Its objects stay" of={clusters.filter(({ keepsObjects }) => keepsObjects)} />
            {paused && STILL_PAUSED}
          </>
        )}
      </Await>
    </Confirm>
  );
}

export type Question = { readonly is: 'pause' | 'approve' } | { readonly is: 'undo'; readonly way: Way };

export function Ask({ question, ...dialogue }: Dialogue & { readonly question: Question }): VNode {
  if (question.is === 'undo') return <Undo {...dialogue} way={question.way} />;
  return question.is === 'pause' ? <PauseOrResume {...dialogue} /> : <Approve {...dialogue} />;
}

interface ButtonsProps {
  readonly addon: AddonColumn;
  readonly detail: RolloutDetail | undefined;
  readonly ask: (question: Question) => void;
}

export function Buttons({ addon, detail, ask }: ButtonsProps): VNode {
  const isBarred = detail?.maySteer === false;
  const from = detail?.revisions.at(-1);
  const to = detail?.revisions.find(({ revision }) => revision === detail.lastGood);
  const isUndone = from?.undoneTo !== undefined;
  const way = from && to && !isUndone ? { from, to } : undefined;
  const whyNoWay = isUndone
    ? 'It is undone already. The history has the other revisions'
    : 'No earlier revision was good';
  return (
    <div class="row wrap push">
      {isBarred && <span class="muted">You may not change this add-on</span>}
      <button disabled={isBarred} onClick={() => ask({ is: 'pause' })}>
        <Icon name={addon.paused ? 'play' : 'pause'} />
        {addon.paused ? 'Resume' : 'Pause'}
      </button>
      <button
        disabled={isBarred || !way}
        title={way ? undefined : whyNoWay}
        onClick={() => way && ask({ is: 'undo', way })}
      >
        <Icon name="undo" />
        Undo
      </button>
      {addon.held && (
        <button class="solid" onClick={() => ask({ is: 'approve' })}>
          Review removal
        </button>
      )}
    </div>
  );
}
