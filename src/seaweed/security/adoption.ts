import { isSame } from '../../index.js';
import type { Live, Seaweed } from '../kinds.js';
import { hasTemplateHash, isGenerationObserved } from '../plan/changes.js';
import { componentOf } from '../plan/observed-state.js';
import { wasLeftToOperator } from '../plan/operator.js';
import type { Problem } from './condition.js';
import { allKeySteps } from './keys.js';
import { revisionsIn } from './pods.js';
import { stampIn } from './rollout.js';
import {
  initially,
  ROTATE_CERTIFICATES,
  ROTATE_KEYS,
  type Section,
  sectionsIn,
  type SecuritySettings,
  VERIFIERS,
} from './settings.js';
import { restarting, type SecurityState } from './state.js';
import type { SecurityFile } from './toml.js';

export function requestsOn({ metadata: { annotations } }: Seaweed): SecurityState['requests'] {
  return {
    certificates: annotations?.[ROTATE_CERTIFICATES] || undefined,
    keys: annotations?.[ROTATE_KEYS] || undefined,
  };
}

/** Whether this reconcile takes pod templates as they are, and so could not apply a change to them. */
export const isTakingOver = (owner: Seaweed, servers: readonly Live[]): boolean =>
  isGenerationObserved(owner) && servers.some((each) => wasLeftToOperator(owner) || !hasTemplateHash(each));

const UPGRADED_UNSECURED = 'UpgradedUnsecured';

/**
 * Why a spec that an earlier Troupe refused is not applied now: an upgrade of Troupe restarts no pod. All of the spec
 * waits, because other changes to it were refused too. The Ready condition is the only record of this.
 */
export function holdAfterUpgrade(owner: Seaweed, servers: readonly Live[]): Problem | undefined {
  const ready = owner.status?.conditions?.find(({ type }) => type === 'Ready');
  const { generation } = owner.metadata;
  const wasRefused =
    ['SecurityUnsupported', UPGRADED_UNSECURED].includes(ready?.reason ?? '') &&
    (ready?.observedGeneration ?? generation) === generation;
  const isAsked = Object.values(requestsOn(owner)).some(Boolean);
  const isAdoptable = (server: Live): boolean => isTakingOver(owner, [server]) && stampIn(server).hasConfig;
  if (!wasRefused || isAsked || servers.every(isAdoptable)) return undefined;
  const message = `An earlier Troupe refused this spec for its TLS or JWT signing. Applying it restarts the pods, so Troupe changes nothing until you edit the spec or set the annotation ${ROTATE_KEYS}`;
  return { reason: UPGRADED_UNSECURED, message };
}

/** The record for a Seaweed that has none, from what its pods have now. */
export function adoptedState(
  owner: Seaweed,
  wanted: SecuritySettings,
  servers: readonly Live[],
  file: SecurityFile | undefined,
): SecurityState {
  const empty = initially({ hasTls: false, lifetimes: {} });
  const blank: SecurityState = {
    ...empty,
    version: 1,
    keys: {},
    unchecked: [],
    stale: [],
    requests: requestsOn(owner),
  };
  const keys = file && { keys: file.keys, lifetimes: file.lifetimes };
  const [first] = servers;
  if (!first) return { ...blank, ...keys };
  const stamp = stampIn(first);
  const state = { ...blank, ...(stamp.hasConfig && keys), hasTls: stamp.hasTls, revisions: revisionsIn(stamp) };
  // The pods hold keys that are stored nowhere any more, so no new pod could work with them.
  if (stamp.sections?.length && sectionsIn(state.keys).length === 0) {
    return allKeySteps(restarting(state, 'epoch'), wanted.lifetimes);
  }
  const isAsWanted = state.hasTls === wanted.hasTls && isSame(state.lifetimes, wanted.lifetimes);
  if (isTakingOver(owner, servers) && stamp.hasConfig) {
    return isAsWanted ? state : { ...state, heldAt: owner.metadata.generation };
  }
  // The record may have been lost in the middle of a change. Verifiers that have no key yet must not get one early.
  const lacks = (section: Section): boolean =>
    servers.some((each) => componentOf(each) === VERIFIERS[section] && !stampIn(each).sections?.includes(section));
  const unchecked = sectionsIn(state.keys).filter(lacks);
  return { ...state, unchecked, rollout: 'inOrder' };
}
