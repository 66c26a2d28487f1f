import { setTimeout as sleep } from 'node:timers/promises';
import { counted } from '../../resources/examples.js';
import { type Address, isAddress } from '../../system/address.js';
import type { Registry, RosterSnapshot, Transport } from '../../system/ports.js';
import { EXIT, type ExitCode } from '../exit.js';
import { plain, print, remark } from '../output.js';
import { withBackplane } from './backplane.js';
import type { InstructionFlags } from './flags.js';

const POLL_MS = 200;
/** How long freed actors get to find a new replica. One that has ceased to exist meanwhile never does. */
const TAKE_OVER_MS = 6000;

type Peer = RosterSnapshot['peers'][number];

const alive = ({ peers }: RosterSnapshot): Peer[] => peers.filter(({ expired }) => !expired);

/** Replicas on one host may share a name. Then the name means all of them, and a session means one. */
function named(snapshot: RosterSnapshot, name: string): Peer[] {
  const peers = alive(snapshot).filter(({ replica, session }) => replica === name || session === name);
  const known = [...new Set(alive(snapshot).map(({ replica }) => replica))].sort();
  if (peers.length === 0) {
    throw new Error(
      `no replica is named "${name}"; there ${known.length === 1 ? 'is' : 'are'} ${known.join(', ') || 'none'}`,
    );
  }
  return peers;
}

const isAmong = (peers: readonly Peer[], session: string | undefined): boolean =>
  peers.some((peer) => peer.session === session);

function heldBy({ locks }: RosterSnapshot, peers: readonly Peer[]): Address[] {
  return [...locks].filter(([, { session }]) => isAmong(peers, session)).map(([address]) => address);
}

/** The kinds of actor that nobody would be left to run. */
function abandonedBy(snapshot: RosterSnapshot, leaving: readonly Peer[]): string[] {
  const staying = alive(snapshot).filter(({ session, drained }) => !drained && !isAmong(leaving, session));
  const offered = new Set(leaving.flatMap(({ kinds }) => kinds));
  return [...offered].filter((kind) => !staying.some(({ kinds }) => kinds.includes(kind))).sort();
}

/** Resolves with the last snapshot, whether or not it is the one hoped for. */
async function awaitSnapshot(
  registry: Registry,
  withinMs: number,
  isDone: (snapshot: RosterSnapshot) => boolean,
): Promise<RosterSnapshot> {
  for (const deadline = performance.now() + withinMs; ;) {
    const snapshot = await registry.snapshot();
    if (isDone(snapshot) || performance.now() >= deadline) return snapshot;
    await sleep(POLL_MS);
  }
}

async function tellDrained(transport: Transport, peers: readonly Peer[], drained: boolean): Promise<void> {
  for (const { session } of peers) await transport.send(session, [{ instruction: 'drain.v1', drained }]);
}

function timedOut(what: string): ExitCode {
  remark(`${what}. The instruction stands; troupe queues shows whether it has been read.`);
  return EXIT.timedOut;
}

export function drain(flags: InstructionFlags, name: string): Promise<ExitCode> {
  return withBackplane(flags, async ({ registry, transport }) => {
    const before = await registry.snapshot();
    const peers = named(before, name);
    const abandoned = abandonedBy(before, peers);
    if (abandoned.length > 0) {
      throw new Error(
        `${name} is not drained, because no other replica could run its actors (${abandoned.join(', ')}). Start or undrain another first`,
      );
    }
    await tellDrained(transport, peers, true);
    const still = (snapshot: RosterSnapshot): Peer[] => snapshot.peers.filter(({ session }) => isAmong(peers, session));
    const isEmpty = (snapshot: RosterSnapshot): boolean =>
      still(snapshot).every(({ drained }) => drained) && heldBy(snapshot, peers).length === 0;
    const emptied = await awaitSnapshot(registry, flags.timeout, isEmpty);
    if (!isEmpty(emptied)) return timedOut(`${name} still runs ${counted(heldBy(emptied, peers).length, 'actor')}`);
    if (still(emptied).length === 0) throw new Error(`the session of ${name} ended meanwhile; see troupe replicas`);

    const freed = heldBy(before, peers);
    const unowned = ({ locks }: RosterSnapshot): Address[] => freed.filter((address) => !locks.has(address));
    const left = unowned(await awaitSnapshot(registry, TAKE_OVER_MS, (snapshot) => unowned(snapshot).length === 0));
    print([
      plain(
        `${name} is drained: ${counted(freed.length - left.length, 'actor')} moved. To take it back: troupe undrain ${name}`,
      ),
    ]);
    if (left.length === 0) return EXIT.ok;
    remark(`No replica has taken ${counted(left.length, 'actor')} yet, such as ${left[0] ?? ''}. See troupe actors.`);
    return EXIT.no;
  });
}

export function undrain(flags: InstructionFlags, name: string): Promise<ExitCode> {
  return withBackplane(flags, async ({ registry, transport }) => {
    const peers = named(await registry.snapshot(), name);
    await tellDrained(transport, peers, false);
    const isBack = (snapshot: RosterSnapshot): boolean =>
      peers.every(({ session }) => alive(snapshot).some((peer) => peer.session === session && !peer.drained));
    if (!isBack(await awaitSnapshot(registry, flags.timeout, isBack))) return timedOut(`${name} has not answered`);
    print([plain(`${name} takes actors again.`)]);
    return EXIT.ok;
  });
}

export function restart(flags: InstructionFlags, address: string): Promise<ExitCode> {
  if (!isAddress(address)) {
    throw new Error(`"${address}" is not an address such as cluster/east; troupe actors lists them`);
  }
  return withBackplane(flags, async ({ registry, transport }) => {
    const holderIn = (snapshot: RosterSnapshot): Peer | undefined =>
      alive(snapshot).find(({ session }) => session === snapshot.locks.get(address)?.session);
    const before = await registry.snapshot();
    const [holder, epoch] = [holderIn(before), before.locks.get(address)?.epoch];
    if (!holder || epoch === undefined) {
      throw new Error(`no replica runs ${address}; troupe actors lists those that run`);
    }
    await transport.send(holder.session, [{ instruction: 'restart.v1', address, epoch }]);
    const isNew = ({ locks }: RosterSnapshot): boolean => (locks.get(address)?.epoch ?? epoch) !== epoch;
    const after = await awaitSnapshot(registry, flags.timeout, isNew);
    if (!isNew(after)) return timedOut(`${address} has not started again yet`);
    print([plain(`${address} has restarted on ${holderIn(after)?.replica ?? holder.replica}.`)]);
    return EXIT.ok;
  });
}
