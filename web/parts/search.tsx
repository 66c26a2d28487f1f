import type { VNode } from 'preact';
import { type Params, setParams } from '../data/route.js';
import { Icon } from './icon.js';

interface SearchProps {
  readonly value: string;
  readonly label: string;
  readonly isInvalid?: boolean;
  /** Other parameters that typing sets. */
  readonly also?: Params;
  /** Called for Enter and the down arrow. */
  readonly onLeave?: () => void;
}

/** Keeps its text in the route's `q`. */
export function Search({ value, label, isInvalid, also, onLeave }: SearchProps): VNode {
  return (
    <label class="search">
      <Icon name="search" />
      <input
        type="search"
        value={value}
        placeholder={label}
        aria-label={label}
        aria-invalid={isInvalid}
        spellcheck={false}
        autocapitalize="none"
        onInput={({ currentTarget }) => setParams({ ...also, q: currentTarget.value })}
        onKeyDown={(event) => {
          // The first Escape clears the text, and the next gives the keys back to the page.
          if (event.key === 'Escape' && !value) event.currentTarget.closest('main')?.focus();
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
