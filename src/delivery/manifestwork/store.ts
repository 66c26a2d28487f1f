import type { WorkSummary } from '../../domain/install/works.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import { Index } from '../../kube/indexer.js';
import { ADDON_NAME_LABEL, ManifestWorks } from '../../resources/ocm/work.js';
import { isLabelValue } from '../../resources/selectors.js';
import { isHookWork, summarizeWork } from './summary.js';

/** On works that an add-on in hosted mode puts in another cluster's namespace. */
const ADDON_NAMESPACE_LABEL = 'open-cluster-management.io/addon-namespace';

/** One add-on's ManifestWorks on all clusters, whoever wrote them. */
export class WorkStore {
  readonly cache: Cache<WorkSummary>;
  readonly #byCluster: Index<WorkSummary>;

  constructor(
    api: KubeApi,
    private readonly addon: string,
    signal: AbortSignal,
    onState: (problem: string | undefined) => void,
  ) {
    // No work can be labelled with a name that is too long, and asking for one would be an error.
    const ours = isLabelValue(addon) ? `${ADDON_NAME_LABEL}=${addon}` : `${ADDON_NAME_LABEL},!${ADDON_NAME_LABEL}`;
    const query = { labelSelector: `${ours},!${ADDON_NAMESPACE_LABEL}` };
    this.cache = Cache.watch(api, { kind: ManifestWorks, query, project: summarizeWork, onState });
    this.#byCluster = new Index(this.cache, ({ metadata }) => [metadata.namespace ?? ''], signal);
  }

  on(cluster: string, { hooks = false } = {}): WorkSummary[] {
    return this.#byCluster.get(cluster).filter((work) => hooks || !isHookWork(work, this.addon));
  }
}
