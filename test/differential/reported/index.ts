// Changes that have gone wrong for users of Helm, Flux, Argo CD and kubectl, and others of the same kinds.
import { APPLIERS, type Series } from '../series.js';
import { seriesOf } from './case.js';
import { DEFAULTS, IMMUTABLE, LENIENT, LISTS, SHARED, UNIONS, VERSIONS } from './fields.js';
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

/** A series' name must not be part of another's, or the objects of both would count for it. */
export const REPORTED: readonly Series[] = [
  ...Object.entries(CASES).map(([name, each]) => seriesOf(`case-${name}-0`, { [name]: each })),
  ...APPLIERS.map((from) => seriesOf(`from-${from}-0`, { ...UNIONS, ...LISTS, ...IMMUTABLE, ...SHARED }, { adoption: { from, at: 1 } })),
  seriesOf('lenient-from-helm3-1', LENIENT, { adoption: { from: 'helm3', at: 1 } }),
  seriesOf('hooks-0', HOOKS, { ending: [{ is: 'rollback' }, { is: 'uninstall' }] }),
];
