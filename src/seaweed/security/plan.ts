import { isSame } from '../../index.js';
import type { Issuance } from './cert-manager.js';
import type { Problem } from './condition.js';
import { allKeySteps, nextKeyStep } from './keys.js';
import { CONFIG_FILE, configFileOf, secretNameOf } from './layout.js';
import { type OwnCaInput, planOwnCa } from './own-ca.js';
import { bundleIn, type Files, identityIn, isTrusted } from './pem.js';
import { bySection, sectionsIn, type SecuritySettings, VERIFIERS, viewOf } from './settings.js';
import { restarting, type SecurityState } from './state.js';
import { readToml, tomlOf } from './toml.js';

// Works out the next state of a Seaweed's security, and the Secrets that follow from it. It does no I/O.

export interface SecurityInput extends Omit<OwnCaInput, 'request'> {
  readonly wanted: SecuritySettings;
  readonly requests: SecurityState['requests'];
  /** Unset unless the spec asks for TLS. */
  readonly issuance: Issuance | undefined;
  readonly pods: 'none' | 'idle' | 'serving';
  /** The Seaweed was last found ready with this spec. */
  readonly isReady: boolean;
  /** Why the pods cannot all be restarted now, to switch TLS on or off. */
  readonly obstacle: Problem | undefined;
}

export interface SecurityPlan {
  readonly state: SecurityState;
  /** The Secrets to write, where Troupe is the CA. */
  readonly server?: Files | undefined;
  readonly ca?: Files | undefined;
  /** Why the pods cannot have the TLS that the spec asks for. */
  readonly blocker?: Problem | undefined;
  /** What will keep their certificate or their keys from being replaced. */
  readonly warning?: Problem | undefined;
}

function planCertManager(state: SecurityState, problem: Problem | undefined, input: SecurityInput): SecurityPlan {
  const { seaweed, server, now } = input;
  const [leaf, trusted] = [identityIn(server, now), bundleIn(server?.['ca.crt'])];
  const known = state.authority?.trusted ?? [];
  const answered = { ...state, requests: { ...state.requests, certificates: input.requests.certificates } };
  if (!leaf || !isTrusted(leaf, trusted)) {
    const lacks = leaf ? 'no ca.crt that its certificate chains to, which weed needs' : 'no valid certificate';
    const message = `The Secret ${secretNameOf(seaweed.name, 'server')} has ${lacks}`;
    const authority = { is: 'certManager' as const, trusted: known };
    return { state: { ...answered, authority }, blocker: problem ?? { reason: 'CertificateNotReady', message } };
  }
  const next: SecurityState = { ...answered, authority: { is: 'certManager', trusted } };
  // cert-manager has changed the CA with no overlap. Left alone, pods would reject each other for up to 5 hours.
  const isSplit = state.hasTls && known.length > 0 && !isTrusted(leaf, known);
  return { state: isSplit ? restarting(next, 'epoch') : next, warning: problem };
}

async function planCertificates(state: SecurityState, input: SecurityInput): Promise<SecurityPlan> {
  const { issuance, server, now } = input;
  if (!issuance) return { state };
  if (issuance.is === 'troupe') return planOwnCa(state, { ...input, request: input.requests.certificates });
  if (issuance.is === 'certManager') return planCertManager(state, issuance.problem, input);
  const isInherited =
    state.hasTls && (state.authority?.is ?? 'certManager') === 'certManager' && identityIn(server, now);
  return isInherited ? { state, warning: issuance.problem } : { state, blocker: issuance.problem };
}

const ROTATION_WAITING: Problem = {
  reason: 'RotationWaiting',
  message: 'The JWT keys are rotated once the Seaweed is ready. Until then, tokens are checked with the old ones',
};

function withKeyRequest(state: SecurityState, { keys }: SecurityState['requests']): SecurityState {
  if (keys === state.requests.keys) return state;
  return { ...state, requests: { ...state.requests, keys }, stale: keys ? sectionsIn(state.keys) : state.stale };
}

function withTls(state: SecurityState, hasTls: boolean): SecurityState {
  if (state.hasTls === hasTls) return state;
  return { ...state, hasTls, authority: hasTls ? state.authority : undefined, rollout: 'atOnce' };
}

export async function planSecurity(before: SecurityState, input: SecurityInput): Promise<SecurityPlan> {
  const { wanted, pods, requests } = input;
  const plan = await planCertificates(before, input);
  if (pods === 'none') {
    // A pod cannot start before its Secrets exist, so a certificate that is still to come holds nothing up.
    const state = allKeySteps(withKeyRequest(withTls(plan.state, wanted.hasTls), requests), wanted.lifetimes);
    return { ...plan, state: { ...state, revisions: before.revisions, rollout: undefined } };
  }
  const blocker = plan.blocker ?? (before.hasTls === wanted.hasTls ? undefined : input.obstacle);
  // The switch will restart every pod and change the keys with it, so they need no steps of their own.
  if (blocker && blocker === input.obstacle) return { ...plan, blocker };
  const state = blocker ? plan.state : withTls(plan.state, wanted.hasTls);
  const restartsAll = state.hasTls !== before.hasTls || state.revisions.epoch !== before.revisions.epoch;
  const asked = withKeyRequest(state, requests);
  if (pods === 'idle' || restartsAll) return { ...plan, blocker, state: allKeySteps(asked, wanted.lifetimes) };
  // A rotation suspends checks until every pod is ready, so none starts that would have to wait for a broken pod.
  const waits = !input.isReady && asked.stale.length > state.stale.length;
  const warning = plan.warning ?? (waits ? ROTATION_WAITING : undefined);
  return { ...plan, blocker, warning, state: nextKeyStep(waits ? state : asked, wanted.lifetimes) };
}

/** The files of the Secret that pods mount. One that is taken over stays as it is, until the spec or a key changes. */
export function configFilesOf(state: SecurityState, live: Files | undefined, hasSpecChanged: boolean): Files {
  const file = readToml(live?.[CONFIG_FILE]);
  const { hasTls, keys, lifetimes } = state;
  const isAlike =
    file?.hasTls === hasTls && isSame([file.keys, file.lifetimes], [bySection((each) => keys[each]), lifetimes]);
  const stays = isAlike && file.isInherited && !file.isSkipped && !hasSpecChanged && !state.rollout;
  const own = Object.values(VERIFIERS).map((verifier) => {
    const view = viewOf(state, verifier);
    const name = configFileOf(verifier);
    const isMounted = view.isOwnFile || (state.rollout !== undefined && live?.[name] !== undefined);
    return [name, isMounted ? tomlOf(view, keys) : undefined] as const;
  });
  return { [CONFIG_FILE]: stays ? live?.[CONFIG_FILE] : tomlOf(state, keys), ...Object.fromEntries(own) };
}
