import type { VNode } from 'preact';
import { setParams } from '../data/route.js';
import { Icon } from './icon.js';

interface SearchProps {
  readonly value: string;
  readonly label: string;
  /** Called for Enter and the down arrow. */
  readonly onLeave?: () => void;
}

/** Keeps its text in the route's `q`. */
export function Search({ value, label, onLeave }: SearchProps): VNode {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        value={value}
        placeholder={label}
        aria-label={label}
        spellcheck={false}
        onInput={({ currentTarget }) => setParams({ q: currentTarget.value })}
        onKeyDown={(event) => {
          if (!onLeave || !['Enter', 'ArrowDown'].includes(event.key)) return;
          event.preventDefault();
          onLeave();
        }}
      />
      <kbd aria-hidden="true">/</kbd>
    </label>
  );
}

export function focusSearch(): void {
  const field = document.querySelector<HTMLInputElement>('.search input');
  field?.focus();
  field?.select();
}
