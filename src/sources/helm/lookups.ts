import { z } from 'zod';
import { Denied } from '../../domain/install/errors.js';
import { idOf } from '../../domain/manifest.js';
import { ApiError, hasCode } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { sha256 } from '../../resources/hash.js';
import { toJson } from '../../resources/json.js';
import type { Kind, KindName } from '../../resources/kind.js';
import { ADDON_LABEL, FIELD_MANAGER, MANAGED_BY, REMOTE_SECRET_LABEL, TUNNEL_AGENT } from '../../resources/marks.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import { MIB } from '../../resources/size.js';
import { isMap, memberOf } from '../../resources/values.js';
import type { Clock } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { RenderBlocked } from '../renders.js';
import type { MemberApi } from '../source.js';
import type { Lookup } from './program.js';

// Helm never talks to a member. A run finds nothing but what has been read beforehand, and tells what it has asked for. That
// is then read, and helm runs again if anything was there. So a slow member holds up no helm, and a run that finds nothing is
// shared by all the clusters that have nothing.

export const LOOKUP_LIMITS = {
  count: 500,
  bytes: 16 * MIB,
  /** Of all the clusters of one add-on that wait for helm. */
  addonBytes: 64 * MIB,
  /** How often helm runs again because a lookup has found something. */
  rounds: 30,
  /** For the reads between two runs. */
  ms: 60_000,
};

/** What one lookup has found. */
export interface Answer {
  readonly json: string;
  readonly digest: string;
  readonly objects: readonly {
    readonly id: string;
    /** The add-on that has applied it. */
    readonly addon: string | undefined;
    /** Of a Secret, in base64. */
    readonly secrets: Readonly<Record<string, unknown>>;
  }[];
}

/** By the keys of their lookups. */
export type Answers = ReadonlyMap<string, Answer>;

export const keyOfLookup = ({ apiVersion, kind, namespace, name }: Lookup): string =>
  JSON.stringify([apiVersion, kind, namespace, name]);

/** A value of a Secret, as it is stored and decoded. */
export const formsOf = (value: unknown): string[] =>
  typeof value === 'string' && value !== '' ? [value, Buffer.from(value, 'base64').toString()] : [];

const isSecret = ({ apiVersion, kind }: Lookup): boolean => apiVersion === 'v1' && kind === 'Secret';

/** Troupe's records hold other add-ons' passwords, and its other Secrets hold credentials for clusters. */
function isTroupes(lookup: Lookup, { metadata: { labels = {}, namespace, name } }: Stored): boolean {
  if (!isSecret(lookup)) return false;
  const isTunnels = namespace === TUNNEL_AGENT && name === TUNNEL_AGENT;
  return isTunnels || labels[MANAGED_BY] === FIELD_MANAGER || labels[REMOTE_SECRET_LABEL] === 'true';
}

const refusal = (message: string): Error => new RenderBlocked({ is: 'refused', reason: 'Invalid', message });

function failureOf({ apiVersion, kind, namespace, name }: Lookup, error: unknown): Error {
  const subject = kind ? `${kind} ${keyOf({ namespace, name: name || '*' })}` : `the API ${apiVersion}`;
  const message = `the chart's lookup of ${subject} failed: ${messageOf(error)}`;
  return error instanceof Denied || hasCode(error, 400, 403, 405, 413)
    ? refusal(message)
    : new RenderBlocked({ is: 'waiting', message });
}

/** What the lookups of one render have found on one member. Each is read once, so that the render comes to an end. */
export class Lookups {
  /** Replaced as it grows, so a job may keep it. */
  answers: Answers = new Map();
  /** Each that has been read, with its error if it has failed. */
  readonly #read = new Map<string, Error | undefined>();
  #bytes = 0;
  #rounds = 0;

  constructor(
    /** Shared by the add-on's clusters. */
    private readonly held: { bytes: number },
    private readonly clock: Clock,
  ) {}

  /** The values of the Secrets that were found. */
  get secrets(): string[] {
    const objects = [...this.answers.values()].flatMap((answer) => answer.objects);
    return objects.flatMap(({ secrets }) => Object.values(secrets).flatMap(formsOf));
  }

  /**
   * Reads what a run has asked for. Resolves with true if that run saw the member as it is, and with false if helm has to run
   * again. A failure counts only in the first case, since a run that saw less may have asked for more.
   */
  async confirm(api: MemberApi, asked: readonly Lookup[]): Promise<boolean> {
    const unread = asked.filter((lookup) => !this.#read.has(keyOfLookup(lookup)));
    if (this.#read.size + unread.length > LOOKUP_LIMITS.count) {
      throw refusal(`the chart makes more than the limit of ${LOOKUP_LIMITS.count} different lookups`);
    }
    const [answers, deadline] = [new Map(this.answers), this.clock.now() + LOOKUP_LIMITS.ms];
    await concurrently(unread, async (lookup) => {
      const key = keyOfLookup(lookup);
      try {
        const answer = await this.#answer(api, lookup, deadline);
        if (answer) answers.set(key, answer);
        this.#read.set(key, undefined);
      } catch (error) {
        this.#read.set(key, failureOf(lookup, error));
      }
    });
    if (answers.size > this.answers.size) {
      this.answers = answers;
      if (++this.#rounds <= LOOKUP_LIMITS.rounds) return false;
      throw refusal(`the chart has more than the limit of ${LOOKUP_LIMITS.rounds} lookups that depend on each other`);
    }
    const failure = asked.map((lookup) => this.#read.get(keyOfLookup(lookup))).find(Boolean);
    if (failure) throw failure;
    return true;
  }

  close(): void {
    this.#count(-this.#bytes);
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.held.bytes += bytes;
  }

  #assertWithinLimits(deadline: number): void {
    const { bytes, addonBytes, ms } = LOOKUP_LIMITS;
    if (this.#bytes > bytes) throw new ApiError(413, `the lookups find more than the limit of ${bytes / MIB} MiB`);
    if (this.held.bytes > addonBytes) throw new Error("what the add-on's other clusters have found has to go first");
    if (this.clock.now() > deadline) throw new Error(`the lookups take longer than the limit of ${ms / 1000} s`);
  }

  async #answer(api: MemberApi, lookup: Lookup, deadline: number): Promise<Answer | undefined> {
    this.#assertWithinLimits(deadline);
    const served = await servedKindOf(api, lookup);
    if (!served) return undefined;
    let bytes = 0;
    // Each object is counted as it arrives, which ends a list that is too long. Some kinds have no uid, and so no check.
    const schema = z.custom<Stored>((object) => {
      const size = toJson(object).length;
      bytes += size;
      this.#count(size);
      this.#assertWithinLimits(deadline);
      return isMap(memberOf(object, 'metadata'));
    });
    try {
      return await read(api, { ...served, schema, withFieldOwners: true }, lookup);
    } catch (error) {
      this.#count(-bytes);
      throw error;
    }
  }
}

/** Nothing comes back if the member has no such kind, and so no such objects. */
async function servedKindOf(api: MemberApi, { apiVersion, kind }: Lookup): Promise<KindName | undefined> {
  if (kind) return api.discover(apiVersion, kind);
  const served = (await api.servedApis()).find((each) => each.apiVersion === apiVersion);
  if (!served || served.kinds?.length === 0) return undefined;
  throw new Error(served.kinds ? 'the cluster has only just begun to serve it' : 'its server does not answer');
}

async function read(api: MemberApi, kind: Kind, lookup: Lookup): Promise<Answer | undefined> {
  const { apiVersion, namespace, name } = lookup;
  const answerOf = (reply: object, objects: readonly Stored[]): Answer => {
    const json = toJson(reply);
    const summaries = objects.map((object) => {
      const { namespace, name, labels } = object.metadata;
      const data = isSecret(lookup) ? memberOf(object, 'data') : undefined;
      const id = idOf({ apiVersion, kind: kind.kind, namespace, name });
      return { id, addon: labels?.[ADDON_LABEL], secrets: isMap(data) ? data : {} };
    });
    return { json, digest: sha256(json), objects: summaries };
  };
  if (!name) {
    const items = (await api.list(kind, { namespace })).filter((each) => !isTroupes(lookup, each));
    return answerOf({ apiVersion, kind: `${kind.kind}List`, metadata: {}, items }, items);
  }
  const object = kind.namespaced && !namespace ? undefined : await api.get(kind, { namespace, name });
  if (object && isTroupes(lookup, object)) throw new ApiError(403, "that Secret is Troupe's own");
  return object && answerOf(object, [object]);
}
