import { toJson } from '../json.js';
import { idOf, isCrd, isHook, type Manifest, manifestsAt } from '../series.js';
import { deleteReplaced, type Tool } from './tool.js';

/** kubectl as a script runs it: the CRDs, then the other manifests, and then it deletes what has left them. */
export function kubectl(command: readonly string[]): Tool {
  return async (change, cluster) => {
    const { series, index } = change;
    const run = async (items: readonly Manifest[]): Promise<void> => {
      if (items.length > 0) {
        await cluster.server.kubectl([...command, '--filename=-'], items.map((each) => toJson(each)).join('\n'));
      }
    };
    const manifests = manifestsAt(series, index).filter((each) => !isHook(each));
    const ids = manifests.map(idOf);
    await deleteReplaced(change, cluster);
    try {
      await run(manifests.filter(isCrd));
      for (const crd of manifests.filter(isCrd)) await cluster.serves(crd);
      await run(manifests.filter((each) => !isCrd(each)));
    } finally {
      for (const each of manifestsAt(series, index - 1)) if (!ids.includes(idOf(each))) await cluster.delete(each);
    }
  };
}
