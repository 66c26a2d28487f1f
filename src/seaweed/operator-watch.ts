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

/** Looks out for the SeaweedFS operator on one cluster. */
export class OperatorWatch {
  readonly #deployments: Cache<Sign>;
  #wasRunning = false;

  /** `onChange` is told when the operator may have started or stopped. A Lease that expires announces nothing. */
  constructor(api: KubeApi, signal: AbortSignal, onChange: () => void) {
    // Its Deployment has no label that every way of installing it sets.
    this.#deployments = Cache.watch(api, { kind: Deployments, project: (live) => signOf(live, runsOperator(live)) });
    this.#deployments.subscribe(({ before, after }) => {
      if (Boolean(before?.isRunning) !== Boolean(after?.isRunning)) onChange();
    }, signal);
    const leases = Cache.watch(api, {
      kind: Leases,
      query: THE_LEASE,
      project: (lease) => signOf(lease, isHeld(lease, Date.now())),
    });
    // It is renewed every two seconds, which is no news.
    leases.subscribe(({ after }) => {
      if (Boolean(after?.isRunning) !== this.#wasRunning) onChange();
    }, signal);
  }

  /** What shows that the operator is running, if anything does. It rejects if that cannot be known. */
  async find(api: KubeApi): Promise<string | undefined> {
    const [leases, deployments] = await Promise.all([api.list(Leases, THE_LEASE), this.#runningDeployments(api)]);
    const evidence = operatorIn(leases, deployments.map(keyOf), Date.now());
    this.#wasRunning = evidence !== undefined;
    return evidence;
  }

  /** Listing every Deployment of a cluster for each pass would cost too much, so the watch answers while it works. */
  async #runningDeployments(api: KubeApi): Promise<Stored['metadata'][]> {
    const cache = this.#deployments;
    const running =
      cache.synced && !cache.problem
        ? cache.values().filter(({ isRunning }) => isRunning)
        : (await api.list(Deployments)).filter(runsOperator);
    return running.map(({ metadata }) => metadata);
  }
}
