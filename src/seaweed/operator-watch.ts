import { Cache, keyOf, type KubeApi, type Stored } from '../index.js';
import { Deployments, Leases } from './kinds.js';
import { isHeld, OPERATOR_LEASE, operatorIn, runsOperator } from './plan/operator.js';

const LEASE_QUERY = { fieldSelector: `metadata.name=${OPERATOR_LEASE}` };

interface RunState extends Stored {
  readonly isRunning: boolean;
}

const runStateOf = ({ metadata: { name, namespace, uid, resourceVersion } }: Stored, isRunning: boolean): RunState => ({
  metadata: { name, namespace, uid, resourceVersion },
  isRunning,
});

/** Returns the evidence that the operator is running, if there is any. `running` are its Deployments, if they are known. */
export async function findOperator(api: KubeApi, running?: readonly Stored[]): Promise<string | undefined> {
  const [leases, deployments] = await Promise.all([
    api.list(Leases, LEASE_QUERY),
    running ?? api.list(Deployments).then((all) => all.filter(runsOperator)),
  ]);
  const keys = deployments.map(({ metadata }) => keyOf(metadata));
  return operatorIn(leases, keys, Date.now());
}

/** Detects whether the SeaweedFS operator is running on one cluster. */
export class OperatorWatch {
  readonly #deployments: Cache<RunState>;
  #wasRunning = false;

  /** Calls `onChange` when the operator may have started or stopped. An expiring Lease causes no watch event. */
  constructor(api: KubeApi, signal: AbortSignal, onChange: () => void) {
    // The operator's labels depend on how it was installed, so all Deployments are watched.
    this.#deployments = Cache.watch(api, {
      kind: Deployments,
      project: (live) => runStateOf(live, runsOperator(live)),
    });
    this.#deployments.subscribe(({ before, after }) => {
      if (Boolean(before?.isRunning) !== Boolean(after?.isRunning)) onChange();
    }, signal);
    const leases = Cache.watch(api, {
      kind: Leases,
      query: LEASE_QUERY,
      project: (lease) => runStateOf(lease, isHeld(lease, Date.now())),
    });
    // The Lease is renewed every two seconds. Only a change between held and free matters.
    leases.subscribe(({ after }) => {
      if (Boolean(after?.isRunning) !== this.#wasRunning) onChange();
    }, signal);
  }

  /** Uses the cache while it is healthy, because listing every Deployment on each reconcile is expensive. */
  async find(api: KubeApi): Promise<string | undefined> {
    const cache = this.#deployments;
    const running = cache.synced && !cache.problem ? cache.values().filter(({ isRunning }) => isRunning) : undefined;
    const evidence = await findOperator(api, running);
    this.#wasRunning = evidence !== undefined;
    return evidence;
  }
}
