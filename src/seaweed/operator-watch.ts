import { Cache, keyOf, type KubeApi, type Stored } from '../index.js';
import { Deployments, Leases } from './kinds.js';
import { isHeld, OPERATOR_LEASE, operatorIn, runsOperator } from './plan/operator.js';

const THE_LEASE = { fieldSelector: `metadata.name=${OPERATOR_LEASE}` };

interface Sign extends Stored {
  readonly isRunning: boolean;
}

const signOf = ({ metadata: { name, namespace, uid, resourceVersion } }: Stored, isRunning: boolean): Sign => ({
  metadata: { name, namespace, uid, resourceVersion },
  isRunning,
});

/** Detects whether the SeaweedFS operator is running on one cluster. */
export class OperatorWatch {
  readonly #deployments: Cache<Sign>;
  #wasRunning = false;

  /** Calls `onChange` when the operator may have started or stopped. An expiring Lease causes no watch event. */
  constructor(api: KubeApi, signal: AbortSignal, onChange: () => void) {
    // The operator's labels depend on how it was installed, so all Deployments are watched.
    this.#deployments = Cache.watch(api, { kind: Deployments, project: (live) => signOf(live, runsOperator(live)) });
    this.#deployments.subscribe(({ before, after }) => {
      if (Boolean(before?.isRunning) !== Boolean(after?.isRunning)) onChange();
    }, signal);
    const leases = Cache.watch(api, {
      kind: Leases,
      query: THE_LEASE,
      project: (lease) => signOf(lease, isHeld(lease, Date.now())),
    });
    // The Lease is renewed every two seconds. Only a change between held and free matters.
    leases.subscribe(({ after }) => {
      if (Boolean(after?.isRunning) !== this.#wasRunning) onChange();
    }, signal);
  }

  /** Returns the evidence that the operator is running, if there is any. Rejects if it cannot be read. */
  async find(api: KubeApi): Promise<string | undefined> {
    const [leases, deployments] = await Promise.all([api.list(Leases, THE_LEASE), this.#runningDeployments(api)]);
    const evidence = operatorIn(leases, deployments.map(keyOf), Date.now());
    this.#wasRunning = evidence !== undefined;
    return evidence;
  }

  /** Uses the cache while it is healthy, because listing every Deployment on each reconcile is expensive. */
  async #runningDeployments(api: KubeApi): Promise<Stored['metadata'][]> {
    const cache = this.#deployments;
    const running =
      cache.synced && !cache.problem
        ? cache.values().filter(({ isRunning }) => isRunning)
        : (await api.list(Deployments)).filter(runsOperator);
    return running.map(({ metadata }) => metadata);
  }
}
