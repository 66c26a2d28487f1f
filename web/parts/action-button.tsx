import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { Controls } from '../data/controls.js';
import type { OpenDialog } from '../model/actions.js';
import { sentence } from '../model/words.js';
import { Callout } from './indicators.js';

const denied = (why: string): string => `You may not change this add-on: ${why}`;

export function Denial({ why, role }: { readonly why: string; readonly role: 'alert' | 'status' }): VNode {
  return (
    <Callout tone="quiet" icon="lock" role={role}>
      <p>{denied(why)}.</p>
    </Callout>
  );
}

interface ButtonProps {
  readonly class?: string | undefined;
  /** For a button whose text alone does not say what it acts on. */
  readonly label?: string | undefined;
  /** Why the action does not apply just now. */
  readonly refusal?: string | undefined;
  readonly children: ComponentChildren;
}

interface GuardedProps extends ButtonProps {
  /** The right that the viewer lacks. */
  readonly denial: string | undefined;
  readonly onPress: (() => void) | undefined;
}

/** It keeps its place in the tab order while it is disabled, so that the keyboard and a screen reader reach the reason. */
export function GuardedButton({ denial, refusal, onPress, label, children, ...props }: GuardedProps): VNode {
  const why = denial ? denied(denial) : refusal && sentence(refusal);
  const onClick = why ? undefined : onPress;
  return (
    <span class="guarded" title={why}>
      <button class={props.class} aria-label={label} aria-disabled={!onClick} aria-description={why} onClick={onClick}>
        {children}
      </button>
    </span>
  );
}

/** Opens the dialog of an action, if the viewer may take it. Without `opens`, what it would do is still being read. */
export function ActionButton({ opens, ...props }: ButtonProps & { readonly opens: OpenDialog | undefined }): VNode {
  const { rights, open } = useContext(Controls);
  return <GuardedButton {...props} denial={rights?.denial} onPress={rights && opens && (() => open(opens))} />;
}
