import { isPlacementPaused } from '../domain/addon/pause.js';
import { isPaused, placementsOf } from '../domain/addon/spec.js';
import { entriesIn, placementNamedIn, placementNameIn } from '../domain/rollout/stages.js';
import { ApiError, type KubeApi } from '../kube/api.js';
import { PAUSED, PAUSED_PLACEMENTS } from '../resources/marks.js';
import { annotationOf, keyOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import { checked } from '../resources/selectors.js';
import { annotate, type ControlResult, requestedPlacement } from './addon-controls.js';
import type { Expected } from './addon-preconditions.js';

export interface PauseRequest {
  /** `NAME` or `NAMESPACE/NAME`. Without it, the whole add-on. */
  readonly placement?: string | undefined;
  readonly expected?: Expected | undefined;
}

type Annotations = Record<string, string | null>;

const listedOn = (addon: Addon): string[] => entriesIn(annotationOf(addon, PAUSED_PLACEMENTS));
const keyFor = (addon: Addon, entry: string): string | undefined =>
  checked(() => placementNamedIn(addon, entry, PAUSED_PLACEMENTS)).value;
const listing = (entries: readonly string[]): Annotations => ({ [PAUSED_PLACEMENTS]: entries.join(', ') || null });

/** It is listed even while the whole add-on is paused, so that it stays paused if Git takes the other annotation away. */
function pausing(addon: Addon, written: string): Annotations {
  const [placement, listed] = [requestedPlacement(addon, written), listedOn(addon)];
  const isListed = listed.some((entry) => keyFor(addon, entry) === placement);
  return isListed ? {} : listing([...listed, placementNameIn(addon, placement)]);
}

export function pauseAddon(api: KubeApi, name: string, request: PauseRequest = {}): Promise<ControlResult> {
  const { placement, expected = {} } = request;
  return annotate(api, name, {
    expected,
    decide: (addon) => ({ set: placement === undefined ? { [PAUSED]: 'true' } : pausing(addon, placement) }),
  });
}

const resumingAll = (addon: Addon): Annotations => ({
  ...(isPaused(addon) && { [PAUSED]: null }),
  ...(listedOn(addon).length > 0 && listing([])),
});

function resuming(addon: Addon, written: string): Annotations {
  const listed = listedOn(addon);
  const unknown = listed.filter((entry) => keyFor(addon, entry) === undefined);
  // A name that is mistyped, or whose Placement has left the spec, can be taken out as it is written.
  if (unknown.includes(written)) return listing(listed.filter((entry) => entry !== written));
  const placement = requestedPlacement(addon, written);
  if (unknown.length > 0) {
    const cause = `${PAUSED_PLACEMENTS} has ${JSON.stringify(unknown[0]?.slice(0, 100))}, which is not one of them`;
    throw new ApiError(
      409,
      `every Placement of ${addon.metadata.name} is paused, because ${cause}: correct that first`,
    );
  }
  if (!isPlacementPaused(addon, placement)) return {};
  const others = [...new Set(placementsOf(addon).map(keyOf))].filter(
    (key) => key !== placement && isPlacementPaused(addon, key),
  );
  return { ...resumingAll(addon), ...listing(others.map((key) => placementNameIn(addon, key))) };
}

/** Without a Placement it ends every pause. With one, the others stay as they are, even if the whole add-on was paused. */
export function resumeAddon(api: KubeApi, name: string, request: PauseRequest = {}): Promise<ControlResult> {
  const { placement, expected = {} } = request;
  return annotate(api, name, {
    expected,
    isForOneRevision: true,
    decide: (addon) => ({ set: placement === undefined ? resumingAll(addon) : resuming(addon, placement) }),
  });
}
