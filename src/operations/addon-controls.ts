import { historyOf, lastGoodIn } from '../actors/addon/history.js';
import { isManaged, isPaused } from '../actors/addon/spec.js';
import { undoTextOf } from '../actors/addon/undo.js';
import { newestServed } from '../actors/singleton/crds.js';
import { ApiError, hasCode, type KubeApi } from '../resources/api.js';
import { type CustomKind, type Kind, resourceNameOf } from '../resources/kind.js';
import { APPROVE_REMOVAL, HELD_REMOVAL, PAUSED, UNDO } from '../resources/marks.js';
import { annotationOf, isDeleting, mapChanges, type Stored } from '../resources/meta.js';
import { type Addon, Addons } from '../resources/ocm/addon.js';

// Each control is one annotation on the add-on, never its spec. They need `get` and `patch` on it, and are safe to
// repeat. A refusal is an `ApiError`: 404 for no such thing, 409 for a request that does not fit the add-on's state.

/** The controller writes the status up to twice a second. */
const TRIES = 8;

export interface Steered {
  readonly addon: string;
  /** False if it was so already. */
  readonly changed: boolean;
}

export interface Undone extends Steered {
  /** The revision that the spec asks for. */
  readonly from: number;
  /** Equal to `from` when an undo was taken back. */
  readonly to: number;
  /** Nothing moves until it is resumed. */
  readonly paused: boolean;
}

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

/** Decides afresh whenever the add-on has changed between the read and the write. */
async function annotate<T>(
  api: KubeApi,
  name: string,
  decide: (addon: Addon) => { readonly set: Record<string, string | null>; readonly result?: T },
): Promise<Steered & T> {
  for (let tries = 1; ; tries++) {
    const addon = await readAddon(api, name);
    if (!isManaged(addon)) {
      throw new ApiError(409, `the add-on ${name} manages its own installs, so Troupe cannot steer it`);
    }
    const { set, result } = decide(addon);
    const annotations = mapChanges(addon.metadata.annotations, set);
    try {
      if (annotations) await api.patch(await servedKind(api, Addons), addon, { metadata: { annotations } });
      return { addon: name, changed: annotations !== undefined, ...(result as T) };
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
    }
  }
}

export function pauseAddon(api: KubeApi, name: string): Promise<Steered> {
  return annotate(api, name, () => ({ set: { [PAUSED]: 'true' } }));
}

export function resumeAddon(api: KubeApi, name: string): Promise<Steered> {
  return annotate(api, name, (addon) => ({
    set: { [PAUSED]: isPaused(addon) ? null : (annotationOf(addon, PAUSED) ?? null) },
  }));
}

/** A spec that cannot be used gets no revision, so the newest one is then the last that could. */
function isSpecBroken({ status }: Addon): boolean {
  const conditions = [status, ...(status?.installProgressions ?? [])].flatMap((each) => each?.conditions ?? []);
  return conditions.some(({ reason }) => reason === 'Invalid');
}

/** The revisions between which an undo goes. Without `toRevision`, one that is in force stays as it is. */
function route(addon: Addon, toRevision: number | undefined): Pick<Undone, 'from' | 'to'> {
  const { name } = addon.metadata;
  const history = historyOf(addon);
  const current = history.at(-1);
  if (isDeleting(addon)) throw new ApiError(409, `the add-on ${name} is being deleted`);
  if (!current || history.length === 1) throw new ApiError(409, `the add-on ${name} has no earlier revision`);
  const from = current.revision;
  const standing = annotationOf(addon, UNDO);
  if (
    toRevision === undefined &&
    current.outcome === 'completed' &&
    current.undoneTo === undefined &&
    isSpecBroken(addon)
  ) {
    const remedy = 'Mend the spec, or name a revision to go further back';
    throw new ApiError(409, `the spec of ${name} is invalid, so nothing has changed since revision ${from}. ${remedy}`);
  }
  const isStanding = (to: number): boolean => standing === undoTextOf({ from, to });
  const revisions = history.map(({ revision }) => revision);
  const to = toRevision ?? revisions.find(isStanding) ?? lastGoodIn(history)?.revision;
  if (to !== undefined && revisions.includes(to)) return { from, to };
  const choice = `choose one of ${revisions.join(', ')}`;
  throw to === undefined
    ? new ApiError(409, `no earlier revision of ${name} was rolled out to the end: ${choice}`)
    : new ApiError(404, `the add-on ${name} has no revision ${to}: ${choice}`);
}

/** Returns to the last good revision, or to the given one. Naming the spec's own revision takes an undo back. */
export function undoRollout(api: KubeApi, name: string, toRevision?: number): Promise<Undone> {
  return annotate(api, name, (addon) => {
    const way = route(addon, toRevision);
    const set = { [UNDO]: way.from === way.to ? null : undoTextOf(way) };
    return { set, result: { ...way, paused: isPaused(addon) } };
  });
}

/** `id` is that of the hold which the caller was shown, so that nobody approves a set that they have not seen. */
export function approveRemoval(api: KubeApi, name: string, id: string): Promise<Steered> {
  return annotate(api, name, (addon) => {
    const held = annotationOf(addon, HELD_REMOVAL);
    if (held === undefined) throw new ApiError(409, `no removal of ${name} is held`);
    if (held !== id) throw new ApiError(409, `the removal that is held for ${name} is not ${id}: look at it again`);
    return { set: { [APPROVE_REMOVAL]: id } };
  });
}
