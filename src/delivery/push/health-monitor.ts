import { type HealthCheck, healthCheckFor } from '../../domain/health/condition-rules.js';
import { type Health, healthy, pending, sinceApplied } from '../../domain/health/health.js';
import type { PodCause } from '../../domain/health/pod-cause.js';
import { diagnose, type Diagnosis, withDiagnosis } from '../../domain/health/workload.js';
import { Denied } from '../../domain/install/errors.js';
import { groupKindOf } from '../../domain/manifest.js';
import { hasCode } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { withManagedFields } from '../../kube/managed-fields.js';
import { apiVersionOf, type KindName } from '../../resources/kind.js';
import { isDeleting } from '../../resources/meta.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Pod } from '../../resources/workloads.js';
import type { MemberApi } from '../../sources/source.js';
import { messageOf } from '../../system/errors.js';
import { EXAMINERS, type Finding } from './examine.js';
import type { Observed } from './live.js';

/** A finding serves for this long, however many passes there are. A sound rollout's first moments need none. */
const FRESH_MS = 3000;
/** A finding about very many pods serves for longer. */
const MS_PER_POD = 20;
/** In one pass, so that a large add-on leaves its member room for other requests. */
const MOST_EXAMINED = 10;
/** For this long after an object has become unhealthy, its pods are likely to have news. */
const EVENTFUL_MS = 10 * 60_000;

/** An object as the watch has it, and whose rights may be used to find out more. */
export interface Watched {
  readonly kind: KindName;
  readonly live: Observed;
  readonly api: MemberApi;
}

export interface RevisionFacts {
  readonly spec: WorkSpec;
  /** In milliseconds since 1970, or 0 if that is not known. */
  readonly appliedAt: number;
  /** Whether a crash loop is known from before this replica took over. */
  readonly crashing?: boolean | undefined;
}

export interface Judgement {
  readonly health: Health;
  /** The kind of cause that `health` names, if it names one. */
  readonly cause: PodCause['is'] | undefined;
  readonly inTheWay: readonly Pod[];
}

/** What is remembered of an object while it is unhealthy. */
interface Examination {
  /** It holds for one generation under one revision. */
  readonly scope: string;
  readonly firstAt: number;
  readonly lastAt: number;
  /** Whether the object itself reported a failure then. */
  readonly wasFailed: boolean;
  readonly finding: Finding | undefined;
  readonly diagnosis: Diagnosis | undefined;
}

interface Evaluation {
  readonly check: HealthCheck;
  readonly version: string;
  readonly health: Health;
}

const groupKindIn = ({ kind }: Watched): string => groupKindOf({ apiVersion: apiVersionOf(kind), kind: kind.kind });
const scopeOf = ({ live }: Watched, { appliedAt }: RevisionFacts): string =>
  `${appliedAt} ${live.metadata.generation ?? 0}`;

/** A failure goes on record at once, and should have its cause by then. */
const isDue = ({ lastAt, wasFailed, finding }: Examination, reported: Health): boolean =>
  Date.now() - lastAt >= Math.max(FRESH_MS, (finding?.podsRead ?? 0) * MS_PER_POD) ||
  (reported.is === 'failed' && !wasFailed);

/** Judges one install's objects by what their watch does not show: their `conditionRules`, and their pods while they are unhealthy. */
export class HealthMonitor {
  /** Both by uid. */
  readonly #examined = new Map<string, Examination>();
  readonly #evaluated = new Map<string, Evaluation>();

  /** Whether a pod may soon have something to tell. No watch would announce that. */
  get expectsNews(): boolean {
    const now = Date.now();
    return [...this.#examined.values()].some(
      ({ firstAt, finding }) => !finding?.isAtRest && now - firstAt < EVENTFUL_MS,
    );
  }

  /** Forgets every other object. */
  retain(objects: readonly Watched[]): void {
    const uids = new Set(objects.map(({ live }) => live.metadata.uid));
    for (const known of [this.#examined, this.#evaluated]) {
      for (const uid of known.keys()) if (!uids.has(uid)) known.delete(uid);
    }
  }

  async judge<T extends Watched>(objects: readonly T[], revision: RevisionFacts): Promise<(T & Judgement)[]> {
    const reports: (T & { readonly health: Health })[] = [];
    for (const object of objects) {
      const check = healthCheckFor(revision.spec, object.kind, object.live.metadata);
      reports.push({ ...object, health: check ? await this.#evaluate(object, check) : object.live.health });
    }
    const due = reports
      .flatMap((object) => {
        const examination = this.#open(object, object.health, revision);
        return examination && isDue(examination, object.health) ? [{ object, examination }] : [];
      })
      .sort((a, b) => a.examination.lastAt - b.examination.lastAt);
    // A verdict without a first look could differ from the one that another replica has given.
    const chosen = due.filter(({ examination }, i) => i < MOST_EXAMINED || !examination.finding);
    await concurrently(chosen, ({ object, examination }) => this.#examine(object, examination, revision));

    return reports.map((object) => {
      const { finding, diagnosis } = this.#examined.get(object.live.metadata.uid) ?? {};
      const found =
        finding?.isAtRest && object.health.is === 'pending' ? healthy : withDiagnosis(object.health, diagnosis);
      const health = sinceApplied(found, revision.appliedAt, Date.now());
      return { ...object, health, cause: diagnosis?.cause.is, inTheWay: finding?.inTheWay ?? [] };
    });
  }

  async #evaluate(watched: Watched, check: HealthCheck): Promise<Health> {
    const { uid, resourceVersion: version } = watched.live.metadata;
    const known = this.#evaluated.get(uid);
    if (known?.check === check && known.version === version) return known.health;
    const object = await watched.api.get(withManagedFields(watched.kind), watched.live.metadata);
    const health = object ? check(groupKindIn(watched), object) : pending('it is missing');
    this.#evaluated.set(uid, { check, version, health });
    return health;
  }

  /** The object's examination, if it needs one. Between two crashes a workload reports itself healthy, so that ends none. */
  #open(object: Watched, reported: Health, revision: RevisionFacts): Examination | undefined {
    const { uid } = object.live.metadata;
    const known = this.#examined.get(uid);
    if (!known && reported.is === 'healthy' && !revision.crashing) return undefined;
    const scope = scopeOf(object, revision);
    const isSuspect = reported.is !== 'healthy' || revision.crashing || known?.diagnosis?.cause.is === 'crashing';
    if (!isSuspect || isDeleting(object.live) || !EXAMINERS.has(groupKindIn(object))) {
      this.#examined.delete(uid);
      return undefined;
    }
    const now = Date.now();
    const lastAt = reported.is === 'healthy' ? 0 : Math.min(now, revision.appliedAt);
    const examination =
      known?.scope === scope
        ? known
        : { scope, firstAt: now, lastAt, wasFailed: false, finding: undefined, diagnosis: undefined };
    this.#examined.set(uid, examination);
    return examination;
  }

  async #examine(
    object: Watched & { readonly health: Health },
    before: Examination,
    revision: RevisionFacts,
  ): Promise<void> {
    const { kind, live, api, health } = object;
    const subject = { kind, groupKind: groupKindIn(object), ref: live.metadata, appliedAt: revision.appliedAt };
    const finding = await EXAMINERS.get(subject.groupKind)?.(api, subject).catch((error: unknown): Finding => {
      if (!(hasCode(error, 403) || error instanceof Denied)) throw error;
      return { cause: { is: 'starting', why: `the cause cannot be read: ${messageOf(error)}` } };
    });
    const now = Date.now();
    // A Job deletes the pod that has used up its retries.
    const remembered = health.is === 'failed' && kind.kind === 'Job' ? before.diagnosis : undefined;
    const diagnosis = finding?.cause ? diagnose(finding.cause, before.diagnosis, now, revision.crashing) : remembered;
    this.#examined.set(live.metadata.uid, {
      ...before,
      wasFailed: health.is === 'failed',
      lastAt: now,
      finding,
      diagnosis,
    });
  }
}
