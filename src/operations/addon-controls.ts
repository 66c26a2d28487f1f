import { newestServed } from '../actors/singleton/crds.js';
import { isPlacementPaused } from '../domain/addon/pause.js';
import { isManaged, isPaused } from '../domain/addon/spec.js';
import { type HistoryEntry, historyOf, withoutGenerations } from '../domain/rollout/history.js';
import { placementNamedIn, placementNameIn } from '../domain/rollout/stages.js';
import { type Undo, undosOf, undoTextOf } from '../domain/rollout/undo.js';
import { type UndoRequest, type UndoTarget, undoTargetOf } from '../domain/rollout/undo-target.js';
import { ApiError, hasCode, type KubeApi } from '../kube/api.js';
import { isSame } from '../resources/compare.js';
import { type CustomKind, type Kind, resourceNameOf } from '../resources/kind.js';
import { APPROVE_REMOVAL, HELD_REMOVAL, PAUSED_PLACEMENTS, UNDO } from '../resources/marks.js';
import { annotationOf, mapChanges, type Stored } from '../resources/meta.js';
import { type Addon, Addons } from '../resources/ocm/addon.js';
import { checked } from '../resources/selectors.js';
import { type ControlState, differenceFrom, type Expected } from './addon-preconditions.js';

// Each control is one annotation on the add-on, never its spec. They need `get` and `patch` on it, and are safe to
// repeat. A refusal is an `ApiError`: 404 for no such thing, 409 for a request that does not fit the add-on's state.

/** The controller writes the status up to twice a second. */
const TRIES = 8;

export interface ControlResult {
  readonly addon: string;
  /** False if it was so already. */
  readonly changed: boolean;
}

export interface Undone extends ControlResult {
  /** The revision that the spec asks for, or the one that a waiting stage has. */
  readonly from: number;
  /** Equal to `from` when an undo was taken back. */
  readonly to: number;
  /** What was asked for: one for all Placements, or one for each that it concerns. */
  readonly undos: readonly Undo[];
  /** Nothing moves until it is resumed. */
  readonly paused: boolean;
}

type AllowedUndo = Extract<UndoTarget, { is: 'allowed' }>;

export async function servedKind<T extends Stored>(api: KubeApi, kind: CustomKind<T>): Promise<Kind<T>> {
  const served = await newestServed(api, kind);
  if (served) return served;
  throw new ApiError(404, `this cluster has no ${resourceNameOf(kind)}: is it the hub, and has Troupe run on it?`);
}

export const noSuchAddon = (name: string): ApiError => new ApiError(404, `there is no add-on ${JSON.stringify(name)}`);

export async function readAddon(api: KubeApi, name: string): Promise<Addon> {
  const isName = /^[a-z0-9][-a-z0-9.]{0,252}$/.test(name);
  const addon = isName ? await api.get(await servedKind(api, Addons), { name }) : undefined;
  if (!addon) throw noSuchAddon(name);
  return addon;
}

function assertControllable(addon: Addon, expected: Expected): void {
  if (!isManaged(addon)) {
    throw new ApiError(409, `the add-on ${addon.metadata.name} manages its own installs, so Troupe cannot control it`);
  }
  const difference = differenceFrom(expected, controlStateOf(addon));
  if (difference) throw new ApiError(409, `the add-on ${addon.metadata.name} has changed: ${difference}`);
}

interface Control<T> {
  readonly expected: Expected;
  /** What it does depends on the revision, so a retry must not carry it over to a newer one. */
  readonly isForOneRevision?: boolean;
  readonly decide: (addon: Addon) => { readonly set: Record<string, string | null>; readonly result?: T };
}

/** Checks and decides afresh whenever the add-on has changed between the read and the write. */
export async function annotate<T>(api: KubeApi, name: string, control: Control<T>): Promise<ControlResult & T> {
  let { uid, revision } = control.expected;
  for (let tries = 1; ; tries++) {
    const addon = await readAddon(api, name);
    assertControllable(addon, { uid, revision });
    if (control.isForOneRevision) ({ uid, revision } = controlStateOf(addon));
    const { set, result } = control.decide(addon);
    const annotations = mapChanges(addon.metadata.annotations, set);
    // A request that is repeated finds its own effect, which is no reason to refuse it.
    if (annotations) assertControllable(addon, control.expected);
    try {
      if (annotations) await api.patch(await servedKind(api, Addons), addon, { metadata: { annotations } });
      return { addon: name, changed: annotations !== undefined, ...(result as T) };
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
    }
  }
}

export interface PastRevision extends HistoryEntry {
  /** The spec asks for it. */
  readonly wanted: boolean;
  /** The Placements that it is undone in now, unless an undo is for them all. */
  readonly undoneIn: readonly string[];
}

/** The revisions that an undo can choose from, oldest first. */
export function revisionsOf(addon: Addon): PastRevision[] {
  const history = historyOf(addon);
  const { value: undos = [] } = checked(() => undosOf(addon, history));
  const undoneIn = (revision: number): string[] => {
    const own = undos.filter(({ from, to }) => from === revision && to !== from);
    const keys = own.flatMap(({ placement }) => placement ?? []);
    return keys.length === own.length ? keys.map((key) => placementNameIn(addon, key)) : [];
  };
  return history.map((entry, at, all) => ({
    ...entry,
    courses: withoutGenerations(entry),
    wanted: at === all.length - 1,
    undoneIn: undoneIn(entry.revision),
  }));
}

/** What `undoRollout` would do, or its refusal. */
export function allowedUndoOf(addon: Addon, request: UndoRequest, expected: Expected = {}): AllowedUndo {
  assertControllable(addon, expected);
  const target = undoTargetOf(addon, request);
  if (target.is !== 'allowed') throw new ApiError(target.is === 'refused' ? 409 : 404, target.why);
  return target;
}

/**
 * Returns to the last good revision, or to the given one. Naming the spec's own revision takes an undo back. `shown` is what the
 * caller was told that it comes to, which changes when a stage is entered, although the newest revision does not.
 */
export function undoRollout(
  api: KubeApi,
  name: string,
  request: UndoRequest & { readonly shown?: readonly Undo[] } = {},
  expected: Expected = {},
): Promise<Undone> {
  return annotate(api, name, {
    expected,
    isForOneRevision: true,
    decide(addon) {
      const { from, to, undos, annotation, moves } = allowedUndoOf(addon, request);
      if (request.shown && !isSame(request.shown, undos)) {
        throw new ApiError(
          409,
          `the undo of ${name} would now be "${undos.map(undoTextOf).join(', ')}": look at it again`,
        );
      }
      const paused = isPaused(addon) || moves.some(({ placement }) => isPlacementPaused(addon, placement));
      return { set: { [UNDO]: annotation }, result: { from, to, undos, paused } };
    },
  });
}

/** `id` is that of the hold which the caller was shown, so that nobody approves a set that they have not seen. */
export function approveRemoval(
  api: KubeApi,
  name: string,
  id: string,
  expected: Expected = {},
): Promise<ControlResult> {
  return annotate(api, name, {
    expected,
    decide(addon) {
      const held = annotationOf(addon, HELD_REMOVAL);
      if (held === undefined) throw new ApiError(409, `no removal of ${name} is held`);
      if (held !== id) throw new ApiError(409, `the removal that is held for ${name} is not ${id}: look at it again`);
      return { set: { [APPROVE_REMOVAL]: id } };
    },
  });
}

export function controlStateOf(addon: Addon): ControlState {
  return {
    uid: addon.metadata.uid,
    generation: addon.metadata.generation ?? 0,
    revision: historyOf(addon).at(-1)?.revision ?? 0,
    undo: annotationOf(addon, UNDO) ?? '',
    paused: isPaused(addon),
    pausedPlacements: annotationOf(addon, PAUSED_PLACEMENTS) ?? '',
  };
}

/** The key of the Placement that a request names. */
export function requestedPlacement(addon: Addon, written: string): string {
  const { value, problem } = checked(() => placementNamedIn(addon, written, addon.metadata.name));
  if (value === undefined) throw new ApiError(404, problem ?? '');
  return value;
}
