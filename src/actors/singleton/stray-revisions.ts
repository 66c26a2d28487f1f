import { ignoring, type KubeApi } from '../../kube/api.js';
import { metadataOf } from '../../resources/kind.js';
import type { Revisions } from '../../sources/revisions.js';
import { type HubView, isAddonGone, STRAY_AGE_MS } from './stray-identities.js';

/**
 * Deletes the revisions of add-ons that have been gone for a while. A restore brings Secrets back before add-ons, and
 * an add-on's undo history cannot be made again.
 */
export class StrayRevisions {
  /** Lost in a move, after which the wait starts again. */
  #goneSince = new Map<string, number>();

  constructor(
    private readonly api: KubeApi,
    private readonly hub: HubView,
    private readonly revisions: Revisions,
  ) {}

  /** Resolves with the add-ons whose revisions it deleted. */
  async sweep(now: number): Promise<string[]> {
    const goneSince = new Map<string, number>();
    const dropped: string[] = [];
    for (const addon of await this.revisions.owners()) {
      if (!(await this.#isGone(addon))) continue;
      const since = this.#goneSince.get(addon) ?? now;
      if (now - since < STRAY_AGE_MS) goneSince.set(addon, since);
      else {
        await this.revisions.prune(this.api, addon, () => new Set(), 0);
        dropped.push(addon);
      }
    }
    this.#goneSince = goneSince;
    return dropped;
  }

  /** An orphaned install still names its revision, and needs it when the add-on is applied again. */
  async #isGone(name: string): Promise<boolean> {
    const { api, hub } = this;
    if (!(await isAddonGone(api, hub, name))) return false;
    const query = { fieldSelector: `metadata.name=${name}` };
    return !(await api.list(metadataOf(hub.addonApi.installs), query).catch(ignoring(404)))?.length;
  }
}
