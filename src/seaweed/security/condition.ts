import { examples, type Verdict } from '../../index.js';
import { changingSectionsOf, hasWantedKeys } from './keys.js';
import { RELOAD_MS } from './own-ca.js';
import { sectionsIn, type SecuritySettings } from './settings.js';
import type { SecurityState } from './state.js';

export const SECURED = 'Secured';

export interface Problem {
  readonly reason: string;
  readonly message: string;
  /** It is a part of a change, and passes by itself. */
  readonly isStep?: true;
}

export interface SecurityReport {
  readonly state: SecurityState;
  readonly wanted: SecuritySettings;
  readonly blocker?: Problem | undefined;
  readonly warning?: Problem | undefined;
  /** The workloads and pods that the present step waits for. */
  readonly laggards: readonly string[];
  readonly expiresAt: number | undefined;
  /** The inherited security.toml leaves the gateways' gRPC port in plain text. */
  readonly hasPlainGateways: boolean;
}

const timeOf = (ms: number): string => new Date(ms).toISOString().replace(/\.\d+/, '');

/** Why the pods do not have what the spec asks for, if they do not. The Seaweed is then not ready. */
export function shortfallOf({ state, wanted, blocker, laggards }: SecurityReport): Problem | undefined {
  if (blocker) return blocker;
  const waits = laggards.length > 0 ? `. Waiting for ${examples(laggards, 5)}` : '';
  if (state.heldAt !== undefined) {
    const lacks = [
      ...(wanted.hasTls && !state.hasTls ? ['TLS'] : []),
      ...sectionsIn(wanted.lifetimes).filter((each) => !state.keys[each]),
    ];
    const message = `The pods were taken over without ${lacks.join(', ')}. Troupe restarts them with it when the spec changes, or a rotation is asked for`;
    return lacks.length > 0 ? { reason: 'TakenOverUnsecured', message } : undefined;
  }
  if (state.rollout === 'atOnce') {
    const message = `All pods restart at once, because the old and the new ones cannot talk to each other${waits}`;
    return { reason: 'RestartingAllPods', message, isStep: true };
  }
  if (state.unchecked.length > 0) {
    const step =
      changingSectionsOf(state, wanted.lifetimes).length > 0
        ? 'verifiers give up their keys'
        : 'signers change their keys';
    return {
      reason: 'ChangingKeys',
      message: `Tokens for ${state.unchecked.join(', ')} are not checked while the ${step}${waits}`,
      isStep: true,
    };
  }
  if (!state.rollout && hasWantedKeys(state, wanted.lifetimes)) return undefined;
  return {
    reason: 'Applying',
    message: `Pods are restarting in order, with new security settings${waits}`,
    isStep: true,
  };
}

function tlsSummaryOf({ state: { hasTls, authority }, expiresAt, hasPlainGateways }: SecurityReport): string[] {
  if (!hasTls) return ['TLS is off'];
  const lines = ['gRPC uses mutual TLS'];
  const source = authority?.is === 'certManager' ? 'cert-manager' : 'Troupe';
  if (authority && expiresAt) lines.push(`${source} renews the certificate before ${timeOf(expiresAt)}`);
  if (authority?.is === 'trusting' || authority?.is === 'reissuing') {
    const step = authority.is === 'trusting' ? 'learn to trust a new CA' : 'get a certificate from the new CA';
    lines.push(`Pods ${step} until ${timeOf(authority.since + RELOAD_MS)}`);
  }
  if (hasPlainGateways) lines.push('The security.toml that was taken over has no TLS for the gRPC port of S3 gateways');
  return lines;
}

export function securedCondition(report: SecurityReport): Verdict {
  const problem = shortfallOf(report) ?? report.warning;
  if (problem) return { type: SECURED, status: 'False', reason: problem.reason, message: problem.message };
  const { keys, authority } = report.state;
  const sections = sectionsIn(keys);
  const tokens = sections.length > 0 ? `Tokens are checked for ${sections.join(', ')}` : 'JWT signing is off';
  const reason = authority?.is === 'trusting' || authority?.is === 'reissuing' ? 'RotatingCA' : 'Secured';
  return { type: SECURED, status: 'True', reason, message: [...tlsSummaryOf(report), tokens].join('. ') };
}
