import { renderedConfigsOf } from '../domain/install/pinned-labels.js';
import { ignoringRenderErrors, RenderError } from '../domain/manifest.js';
import { isRevisionHeld } from '../domain/removal/held-revision.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import { lastAppliedIn, type Pinned } from '../resources/ocm/references.js';
import type { Rendered } from './contents.js';
import { joined } from './outcome.js';
import { lastGoodOn } from './planning.js';

// What a cluster has, which in the middle of a rollout is not what the hub's spec says.

/** A revision that is held has not been applied. */
export const runningConfigsOf = (install: Install | undefined): Pinned[] =>
  isRevisionHeld(install) ? lastAppliedIn(install?.status?.configReferences) : renderedConfigsOf(install);

/** Nothing comes back if that is not known. `render` throws `RenderError`. */
export async function renderRunning(
  { addon, install, placement }: { addon: Addon; install: Install | undefined; placement: string | undefined },
  render: (configs: readonly Pinned[]) => Promise<Rendered | undefined>,
): Promise<Rendered | undefined> {
  try {
    return await render(runningConfigsOf(install));
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    // Those were never applied, so the cluster has something earlier.
    const good = lastGoodOn(addon, install, placement);
    const earlier = good && (await render(good.configs).catch(ignoringRenderErrors));
    if (!earlier) return undefined;
    const note = `what it was given cannot be rendered, so this is compared with revision ${good.revision}`;
    return { ...earlier, note: joined(note, earlier.note) };
  }
}
