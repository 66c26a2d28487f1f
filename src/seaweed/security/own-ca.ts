import { isSame, issueCertificate, type KeyPair } from '../../index.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { commonNameOf, dnsNamesOf } from './names.js';
import {
  bundleIn,
  caIn,
  type Files,
  hasNames,
  type Identity,
  identityIn,
  identityOf,
  isTrusted,
  pairOf,
} from './pem.js';
import { type Authority, restarting, type SecurityState } from './state.js';

// Troupe as a Seaweed's CA. Each pod may be a step behind, so a CA is replaced in three steps, of which any two
// neighbours trust each other: trust both CAs, reissue the certificate, drop the old CA.

const MINUTE_MS = 60_000;
const YEAR_MS = 365 * 24 * 60 * MINUTE_MS;
/** weed reads its certificates every 5 hours. The sixth is for the kubelet, which needs a minute or two, and clocks. */
export const RELOAD_MS = 6 * 60 * MINUTE_MS;
/** A short-lived certificate that someone has put in the Secret could expire before weed reads its successor. */
const MIN_REMAINING_MS = 30 * 24 * 60 * MINUTE_MS;

type Own = Exclude<Authority, { is: 'certManager' }>;
type Steady = Extract<Authority, { is: 'steady' }>;

export interface OwnCaInput {
  readonly seaweed: ValidSeaweed;
  /** The live Secrets. */
  readonly server: Files | undefined;
  readonly ca: Files | undefined;
  /** The annotation that asks for a rotation. */
  readonly request: string | undefined;
  readonly mayRestart: boolean;
  /** An inherited certificate keeps its names until the spec changes. */
  readonly hasSpecChanged: boolean;
  readonly now: number;
}

export interface OwnCaPlan {
  readonly state: SecurityState;
  readonly server: Files;
  readonly ca: Files | undefined;
}

const newCa = ({ name }: ValidSeaweed): Promise<KeyPair> =>
  issueCertificate({ commonName: `${name} SeaweedFS CA`, lifetimeMs: 10 * YEAR_MS });
const rootOf = ({ certificate }: KeyPair): string[] => bundleIn(certificate).slice(0, 1);
const steadyWith = (signer: KeyPair): Steady => ({ is: 'steady', trusted: rootOf(signer), signer });
const isIn = (trusted: readonly string[], ca: KeyPair): boolean => rootOf(ca).every((root) => trusted.includes(root));

/** What the live Secrets say, for a Seaweed that is new, taken over, or has lost its record. */
function adopted(input: OwnCaInput, known: readonly string[] = []): Steady {
  const [ca, leaf] = [caIn(input.ca, input.now), identityIn(input.server, input.now)];
  const bundle = known.length > 0 ? [...known] : bundleIn(input.server?.['ca.crt']);
  const trusted = bundle.length === 0 && ca ? rootOf(ca) : bundle;
  const signs = ca && isIn(trusted, ca) && (!leaf || isTrusted(leaf, rootOf(ca)));
  return { is: 'steady', trusted, signer: signs ? pairOf(ca) : undefined };
}

/** The live certificate, if it can stay at this step. */
function leafOf({ signer, trusted }: Own, { server, now }: OwnCaInput): Identity | undefined {
  const leaf = identityIn(server, now);
  return leaf && isTrusted(leaf, signer ? rootOf(signer) : trusted) ? leaf : undefined;
}

const hasBundle = ({ trusted }: Own, { server }: OwnCaInput): boolean => isSame(bundleIn(server?.['ca.crt']), trusted);

/** The CA to rotate to, if a rotation is due. One that a user has put in the CA's Secret is taken. */
async function successorOf(steady: Steady, isAsked: boolean, input: OwnCaInput): Promise<KeyPair | undefined> {
  const { signer, trusted } = steady;
  const given = caIn(input.ca, input.now);
  if (given && given.renewAt > input.now && !isIn(trusted, given)) return pairOf(given);
  const limiting = signer ? identityOf(signer, input.now) : leafOf(steady, input);
  return isAsked || (limiting?.renewAt ?? 0) <= input.now ? newCa(input.seaweed) : undefined;
}

async function nextStep(state: SecurityState, own: Own, isAsked: boolean, input: OwnCaInput): Promise<Own> {
  const step = { since: input.now, isRestarted: false };
  if (own.is === 'steady') {
    const next = await successorOf(own, isAsked, input);
    return next ? { ...own, is: 'trusting', trusted: [...own.trusted, ...rootOf(next)], next, ...step } : own;
  }
  const isRead = own.isRestarted ? !state.rollout : input.now >= own.since + RELOAD_MS;
  if (!isRead || !hasBundle(own, input) || !leafOf(own, input)) return own;
  return own.is === 'trusting'
    ? { is: 'reissuing', trusted: own.trusted, signer: own.next, ...step }
    : steadyWith(own.signer);
}

async function serverFilesOf(own: Own, input: OwnCaInput): Promise<Files> {
  const { seaweed, now, server } = input;
  const dnsNames = dnsNamesOf(seaweed);
  const [leaf, issuer] = [leafOf(own, input), own.signer && identityOf(own.signer, now)];
  const isOld = leaf && Math.min(leaf.renewAt, leaf.expiresAt - MIN_REMAINING_MS) <= now;
  const isDue = isOld && issuer && leaf.expiresAt < issuer.expiresAt;
  const stays = leaf && !isDue && (!input.hasSpecChanged || hasNames(leaf, dnsNames));
  const order = { commonName: commonNameOf(seaweed), lifetimeMs: YEAR_MS, dnsNames };
  const pair = stays || !issuer ? leaf : await issueCertificate({ ...order, issuer });
  return {
    'ca.crt': hasBundle(own, input) ? server?.['ca.crt'] : own.trusted.join(''),
    'tls.crt': pair?.certificate,
    'tls.key': pair?.key,
  };
}

function caFilesOf(own: Own): Files | undefined {
  const newest = own.is === 'trusting' ? own.next : own.signer;
  return newest && { 'tls.crt': newest.certificate, 'tls.key': newest.key };
}

/** Whether a certificate that the running pods trust exists, or can be issued. */
const canServe = (own: Own, input: OwnCaInput): boolean =>
  Boolean(own.signer ? identityOf(own.signer, input.now) : leafOf(own, input));

async function nextState(state: SecurityState, input: OwnCaInput): Promise<SecurityState & { authority: Own }> {
  const { authority: stored, requests } = state;
  const own = stored && stored.is !== 'certManager' ? stored : adopted(input, stored?.trusted);
  const answered = { ...state, requests: { ...requests, certificates: input.request } };
  if (!canServe(own, input)) {
    const given = caIn(input.ca, input.now);
    const authority = steadyWith(given ? pairOf(given) : await newCa(input.seaweed));
    return { ...(state.hasTls ? restarting(answered, 'epoch') : answered), authority };
  }
  if (!state.hasTls) return { ...answered, authority: own };
  const hasLeftIssuer = stored?.is === 'certManager' && !own.signer && input.hasSpecChanged;
  const isAsked = hasLeftIssuer || (input.request !== undefined && input.request !== requests.certificates);
  const authority = await nextStep(state, own, isAsked, input);
  // A request that is made during a rotation starts another one after it.
  const next = own.is === 'steady' ? answered : state;
  const isUnread = authority.is === 'steady' ? own.is !== 'steady' : !authority.isRestarted;
  if (!isUnread || !input.mayRestart) return { ...next, authority };
  return {
    ...restarting(next, 'certificates'),
    authority: authority.is === 'steady' ? authority : { ...authority, isRestarted: true },
  };
}

export async function planOwnCa(before: SecurityState, input: OwnCaInput): Promise<OwnCaPlan> {
  const state = await nextState(before, input);
  const { authority } = state;
  const server = await serverFilesOf(authority, input);
  const ca = caFilesOf(authority);
  if (authority.is === 'steady' || Object.entries(server).every(([name, text]) => input.server?.[name] === text)) {
    return { state, server, ca };
  }
  // The wait starts when the Secret is written. It is rounded, so that a write that keeps failing changes it seldom.
  const since = Math.ceil(input.now / MINUTE_MS) * MINUTE_MS;
  return { state: { ...state, authority: { ...authority, since } }, server, ca };
}
