import { z } from 'zod';
import type { Lease } from '../resources/core.js';
import { annotationOf, readStored } from '../resources/meta.js';
import type { SessionId } from '../system/ports.js';

// Who holds a Lease, and what a replica writes to hold it. docs/reliability.md explains the protocol.

const SESSIONS = 'troupe.dev/sessions';

const noteSchema = z.object({
  version: z.literal(1),
  server: z.string(),
  address: z.string(),
  /** The only sessions that may write. Once none is left, the Lease can move to another server without a wait. */
  sessions: z.array(z.string()),
  /** Counts the renewals that entitle a session to write. Other changes to the Lease entitle none. */
  renewals: z.number(),
});
type Note = z.infer<typeof noteSchema>;

export interface Candidate {
  readonly namespace: string;
  /** The address and prefix of its Redis, or the name of a lone replica. */
  readonly identity: string;
  /** Absent for a lone replica. */
  readonly redis?: RedisCandidate | undefined;
}

export interface RedisCandidate {
  readonly server: string;
  /** The server on which this replica last held the Leases. */
  readonly formerServer?: string | undefined;
  /**
   * Replicas from before `PROTOCOL` know the deployment by its address alone, and list no session. Without this, a
   * rolling upgrade from them would wait for ever.
   */
  readonly hasPeersByAddress: boolean;
}

/** Unless it is ours or free, a Lease is abandoned once its `version` has stayed the same for its lifetime. */
export type Holder =
  { readonly is: 'us' | 'nobody' } | { readonly is: 'another deployment' | 'another server'; readonly version: string };

/** A holder that writes no note leaves that of its predecessor in place, so the note has to name the holder. */
function noteOf(lease: Lease): Note | undefined {
  const note = readStored(noteSchema, annotationOf(lease, SESSIONS));
  return note && [note.server, note.address].includes(lease.spec?.holderIdentity ?? '') ? note : undefined;
}

const annotated = (note: Note): Record<string, string> => ({ [SESSIONS]: JSON.stringify(note) });

export const sessionsIn = (lease: Lease): readonly SessionId[] => noteOf(lease)?.sessions ?? [];

export function versionsOf(lease: Lease): { readonly change: string; readonly renewal: string } {
  const [{ uid, resourceVersion }, note] = [lease.metadata, noteOf(lease)];
  const change = `${uid} ${resourceVersion}`;
  return { change, renewal: note ? `${uid} ${note.server} ${note.renewals}` : change };
}

export function holderOf(lease: Lease, { namespace, identity, redis }: Candidate): Holder {
  const [name, note, versions] = [lease.spec?.holderIdentity, noteOf(lease), versionsOf(lease)];
  const otherDeployment: Holder = { is: 'another deployment', version: versions.change };
  if (!name) return { is: 'nobody' };
  if (lease.metadata.namespace !== namespace) return otherDeployment;
  if (!redis) return name === identity ? { is: 'us' } : otherDeployment;
  if ((note?.server ?? name) === redis.server) return { is: 'us' };

  // Whoever holds it by its address may be writing, and only the roster can show that they share our server.
  const hasUnknownWriters = name !== note?.server && !redis.hasPeersByAddress;
  const isOurDeployment = (note?.address ?? name) === identity || (note && note.server === redis.formerServer);
  if (hasUnknownWriters || !isOurDeployment) return otherDeployment;
  return note?.sessions.length ? { is: 'another server', version: versions.renewal } : { is: 'nobody' };
}

/** What a session on Redis writes to take or renew the Lease. `hasEnded` picks the sessions to take off it. */
export function claimOf(
  lease: Lease | undefined,
  { identity, redis, session }: { identity: string; redis: RedisCandidate; session: SessionId },
  hasEnded: (session: SessionId) => boolean,
): { holderIdentity: string; annotations: Record<string, string> } {
  const { server, hasPeersByAddress } = redis;
  const before = lease && noteOf(lease);
  const others = before?.server === server ? before.sessions.filter((each) => each !== session && !hasEnded(each)) : [];
  const renewals = (before?.renewals ?? 0) + 1;
  return {
    holderIdentity: hasPeersByAddress ? identity : server,
    annotations: annotated({ version: 1, server, address: identity, sessions: [...others, session], renewals }),
  };
}

/** The annotations that take these sessions off the Lease, if it lists any of them. */
export function withoutSessions(lease: Lease, ended: ReadonlySet<SessionId>): Record<string, string> | undefined {
  const note = noteOf(lease);
  if (!note?.sessions.some((session) => ended.has(session))) return undefined;
  return annotated({ ...note, sessions: note.sessions.filter((session) => !ended.has(session)) });
}
