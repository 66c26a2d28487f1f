import { randomBytes } from 'node:crypto';
import { isSame } from '../../index.js';
import { type BySection, bySection, type Section, SECTIONS } from './settings.js';
import { restarting, type SecurityState } from './state.js';

// weed has one key for each section, and reads it when it starts. A verifier without the key accepts every request, so
// a key is added, replaced or removed in three steps, each of which waits until every pod has the one before:
//
// 1. The verifiers get a file without that section.
// 2. The signers get the new key, or none.
// 3. The verifiers get the signers' file again.

const newKey = (): string => randomBytes(32).toString('base64');

export const changingSectionsOf = ({ keys, stale }: SecurityState, wanted: BySection<number>): Section[] =>
  SECTIONS.filter((each) => stale.includes(each) || (keys[each] === undefined) !== (wanted[each] === undefined));

export const hasWantedKeys = (state: SecurityState, wanted: BySection<number>): boolean =>
  changingSectionsOf(state, wanted).length === 0 && isSame(state.lifetimes, wanted);

function withWantedKeys(state: SecurityState, wanted: BySection<number>): SecurityState {
  if (hasWantedKeys(state, wanted)) return state;
  const kept = (section: Section): string | undefined =>
    state.stale.includes(section) ? undefined : state.keys[section];
  const keys = bySection((section) => (wanted[section] === undefined ? undefined : (kept(section) ?? newKey())));
  return restarting({ ...state, keys, lifetimes: wanted, stale: [] }, 'keys');
}

const withUnchecked = (state: SecurityState, unchecked: Section[]): SecurityState =>
  isSame(unchecked, state.unchecked) ? state : { ...state, unchecked, rollout: state.rollout ?? 'inOrder' };

/** Takes the next step, if it is due. */
export function nextKeyStep(state: SecurityState, wanted: BySection<number>): SecurityState {
  const changing = changingSectionsOf(state, wanted);
  const unchecked = SECTIONS.filter((section) => changing.includes(section) || state.unchecked.includes(section));
  if (unchecked.length > state.unchecked.length) return withUnchecked(state, unchecked);
  if (state.rollout) return state;
  return hasWantedKeys(state, wanted) ? withUnchecked(state, []) : withWantedKeys(state, wanted);
}

/** Takes all steps in one, for pods that serve no request meanwhile. */
export const allKeySteps = (state: SecurityState, wanted: BySection<number>): SecurityState =>
  withUnchecked(withWantedKeys(state, wanted), []);
