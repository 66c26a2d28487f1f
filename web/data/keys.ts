import { useLayoutEffect } from 'preact/hooks';

/** These use keys themselves. */
const TAKERS = 'input, select, textarea, dialog';

/**
 * Hears the keys that are pressed anywhere on the page, so that they work before anything has been clicked. A handler
 * that uses a key returns true.
 */
export function useKeys(handle: (event: KeyboardEvent, target: Element) => boolean): void {
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      const { target, altKey, metaKey } = event;
      if (altKey || metaKey || !(target instanceof Element) || target.closest(TAKERS)) return;
      if (handle(event, target)) event.preventDefault();
    };
    addEventListener('keydown', onKey);
    return () => removeEventListener('keydown', onKey);
  });
}
