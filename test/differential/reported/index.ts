// Changes that have gone wrong for users of Helm, Flux, Argo CD and kubectl, and others of the same kinds.
import { adopted, APPLIERS, type Series } from '../series.js';
import { seriesOf } from './case.js';
import { DEFAULTS, DERIVED, IMMUTABLE, LENIENT, LISTS, SHARED, UNIONS, VERSIONS } from './fields.js';
import { HOOKS, TEMPLATES, TOGETHER } from './releases.js';

const CASES = {
  ...UNIONS,
  ...DEFAULTS,
  ...LISTS,
  ...LENIENT,
  ...VERSIONS,
  ...IMMUTABLE,
  ...SHARED,
  ...TOGETHER,
  ...HOOKS,
  ...TEMPLATES,
};

const EVERYDAY = { ...UNIONS, ...LISTS, ...IMMUTABLE, ...SHARED };

/** Many cases side by side, because each step of a series costs a run of each tool. */
export const QUICK: readonly Series[] = [
  seriesOf('quick-chart', { ...EVERYDAY, ...VERSIONS }),
  seriesOf('quick-lenient', LENIENT, { adoption: { from: 'helm3', at: 1 } }),
  seriesOf('quick-hooks', HOOKS, { ending: [{ is: 'rollback' }, { is: 'uninstall' }] }),
];

/** A series' name must not be part of another's, or the objects of both would count for it. */
export const REPORTED: readonly Series[] = [
  ...QUICK,
  seriesOf('template-0', { ...UNIONS, ...LISTS }, { source: 'template', adoption: { from: 'kubectl', at: 1 } }),
  ...Object.entries(CASES).map(([name, each]) => seriesOf(`case-${name}-0`, { [name]: each })),
  ...APPLIERS.map((from) => adopted(seriesOf(`from-${from}-0`, EVERYDAY, { isStrict: false }), { from, at: 1 })),
  seriesOf('derived-0', DERIVED, { isStrict: false }),
];
