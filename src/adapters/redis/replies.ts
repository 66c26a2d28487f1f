import { z } from 'zod';
import { readStored } from '../../resources/meta.js';
import { type Address, isAddress } from '../../system/address.js';
import { type Lock, type Peer, peerSchema, type Renewal, type RosterSnapshot } from '../../system/ports.js';

const strings = z.array(z.string());
const renewalReply = z
  .tuple([z.number(), z.string(), strings.optional(), strings.optional(), z.string().optional()])
  .nullable();

function entriesOf(hash: readonly string[]): (readonly [field: string, value: string])[] {
  return hash.flatMap((field, i) => (i % 2 === 0 ? [[field, hash[i + 1] ?? ''] as const] : []));
}

/** A peer that cannot be read is given no work. It keeps its locks, and gets the mail for them. */
function peersIn(hash: readonly string[]): Peer[] {
  return entriesOf(hash).map(([session, json]) => ({
    session,
    ...(readStored(peerSchema, json) ?? { replica: 'unknown', kinds: [], able: false }),
  }));
}

function locksIn(hash: readonly string[]): Map<Address, Lock> {
  const locks = new Map<Address, Lock>();
  for (const [address, lock] of entriesOf(hash)) {
    const [session = '', epoch] = lock.split(' ');
    if (isAddress(address)) locks.set(address, { session, epoch: Number(epoch) || 0 });
  }
  return locks;
}

export function readRenewal(reply: unknown, nameOf: (runId: string) => string): Renewal {
  const parts = renewalReply.parse(reply);
  if (!parts) return { is: 'void' };
  const [opensInMs, version, peers, locks, runId] = parts;
  if (!peers || !locks || !runId) return { is: 'held', opensInMs };
  const roster = { version, server: nameOf(runId), peers: peersIn(peers), locks: locksIn(locks) };
  return { is: 'held', opensInMs, roster };
}

export function readSnapshot(reply: unknown): RosterSnapshot {
  const [expired, peers, locks] = z.tuple([strings, strings, strings]).parse(reply);
  return {
    peers: peersIn(peers).map((peer) => ({ ...peer, expired: expired.includes(peer.session) })),
    locks: locksIn(locks),
  };
}

export function readAcquisition(reply: unknown): Map<Address, number> {
  const [epoch, ...taken] = strings.parse(reply);
  return new Map(taken.filter(isAddress).map((address) => [address, Number(epoch)]));
}
