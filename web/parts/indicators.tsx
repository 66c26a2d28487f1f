import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { inWords, STATES } from '../../src/domain/reasons.js';
import { type Appearance, APPEARANCE, type Tone } from '../model/appearance.js';
import type { Tally } from '../model/fleet.js';
import { ago, figure } from '../model/words.js';
import { Icon, type IconName } from './icon.js';

export function Badge({ appearance }: { readonly appearance: Appearance }): VNode {
  return (
    <span class="badge" data-tone={appearance.tone}>
      <Icon name={appearance.icon} />
      {appearance.label}
    </span>
  );
}

export function ProgressBar({ of: { counts }, thick }: { readonly of: Tally; readonly thick?: boolean }): VNode {
  const states = STATES.filter((state) => counts[state] > 0).toReversed();
  const words =
    states.map((state) => `${APPEARANCE[state].label}: ${figure(counts[state])}`).join(', ') || 'No installs';
  return (
    <div class={thick ? 'bar thick' : 'bar'} role="img" aria-label={words} title={words}>
      {states.map((state) => (
        <span key={state} data-tone={APPEARANCE[state].tone} style={{ flexGrow: counts[state] }} />
      ))}
    </div>
  );
}

export function Legend({ of: { counts } }: { readonly of: Tally }): VNode {
  return (
    <ul class="row wrap legend">
      {STATES.filter((state) => counts[state] > 0).map((state) => (
        <li key={state} class="row toned" data-tone={APPEARANCE[state].tone}>
          <Icon name={APPEARANCE[state].icon} />
          {figure(counts[state])} {inWords(state)}
        </li>
      ))}
    </ul>
  );
}

/** How many of the clusters are ready. */
export function Share({ of: { counts, total } }: { readonly of: Tally }): VNode {
  return (
    <span class="number muted push">
      {counts.Ready < total && `${figure(counts.Ready)}/`}
      {figure(total)}
    </span>
  );
}

interface CalloutProps {
  readonly tone: Tone;
  readonly icon: IconName;
  readonly role?: 'alert' | 'status';
  readonly children: ComponentChildren;
}

export function Callout({ tone, icon, role, children }: CalloutProps): VNode {
  return (
    <div class="callout" data-tone={tone} role={role}>
      <Icon name={icon} />
      {children}
    </div>
  );
}

/** Terms and their values. A term without a value is left out. */
export function Facts({ of }: { readonly of: Readonly<Record<string, ComponentChildren>> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(of).flatMap(([term, value]) => (value ? [<dt>{term}</dt>, <dd>{value}</dd>] : []))}
    </dl>
  );
}

export function Ago({ time }: { readonly time: number }): VNode {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), 5000);
    return () => clearInterval(timer);
  }, []);
  return (
    <time class="number" title={new Date(time).toLocaleString()}>
      {ago(time, Date.now())}
    </time>
  );
}

interface SomeProps<T> {
  readonly of: readonly T[];
  readonly first: number;
  readonly children: (item: T) => VNode;
}

/** The start of a list that may be long, and a button for more. */
export function Some<T>({ of, first, children }: SomeProps<T>): VNode {
  const [shown, setShown] = useState(first);
  return (
    <>
      {of.slice(0, shown).map(children)}
      {of.length > shown && (
        <li>
          <button onClick={() => setShown(shown * 5)}>{figure(of.length - shown)} more</button>
        </li>
      )}
    </>
  );
}

export function Chips({ of, first }: Omit<SomeProps<string>, 'children'>): VNode {
  return (
    <ul class="chips">
      <Some of={of} first={first}>
        {(name) => (
          <li key={name} class="chip">
            {name}
          </li>
        )}
      </Some>
    </ul>
  );
}
