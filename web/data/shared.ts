import { useLayoutEffect, useState } from 'preact/hooks';

/** A value that lives outside the components, which follow it with `useShared`. */
export class Shared<T> {
  readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    for (const listener of this.listeners) listener(value);
  }
}

export function useShared<T>(shared: Shared<T>): T {
  const [value, setValue] = useState(shared.value);
  useLayoutEffect(() => {
    shared.listeners.add(setValue);
    return () => void shared.listeners.delete(setValue);
  }, [shared]);
  return value;
}
