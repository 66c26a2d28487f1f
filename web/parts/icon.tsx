import type { VNode } from 'preact';

const RING = 'M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5';

const PATHS = {
  check: 'M3 8.5l3.2 3.2L13 4.8',
  cross: 'M4 4l8 8M12 4l-8 8',
  failed: `${RING}M5.9 5.9l4.2 4.2M10.1 5.9l-4.2 4.2`,
  alert: 'M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.01',
  clock: `${RING}M8 4.8V8l2.2 1.4`,
  turning: 'M14 8a6 6 0 1 1-4.2-5.7',
  rising: 'M8 13V3M3.8 7.2L8 3l4.2 4.2',
  offline: `${RING}M3.6 3.6l8.8 8.8`,
  minus: `${RING}M5.3 8h5.4`,
  unknown: `${RING}M6.3 6.3a1.75 1.75 0 1 1 1.7 2.2M8 11.2v.01`,
  pause: 'M5.5 3.5v9M10.5 3.5v9',
  play: 'M4.5 3l8 5l-8 5z',
  undo: 'M5.5 3L2.5 6l3 3M2.5 6h7a3.5 3.5 0 0 1 0 7H7',
  person: 'M8 2.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M3 13.5a5 3.75 0 0 1 10 0',
  lock: 'M3.5 7.5h9v6h-9zM5.5 7.5V5a2.5 2.5 0 0 1 5 0v2.5',
  search: 'M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M10.5 10.5L14 14',
  grid: 'M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z',
  pulse: 'M1.5 8h3l2-5l3 10l2-5h3',
  theme: `${RING}M8 2v12M8 5h5M8 8h6M8 11h5`,
  leave: 'M6.5 2.5h-4v11h4M6.5 8H14M11 5l3 3l-3 3',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { readonly name: IconName }): VNode {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
