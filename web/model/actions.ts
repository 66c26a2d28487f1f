import type { RevisionChanges } from '../../src/api/console/changes-wire.js';
import type { AddonColumn, Hold, PlacementRollout, RolloutDetail } from '../../src/api/console/wire.js';
import { isRemoval } from '../../src/operations/effects.js';

// What each dialog offers. An action carries what its dialog showed, and the replica refuses it if that has changed.

export interface UndoChoice {
  /** One that the viewer picked from the history. */
  readonly toRevision?: number | undefined;
  readonly placement?: string | undefined;
}

export type OpenDialog =
  | { readonly is: 'approve' }
  /** Without the key of a Placement, it is for the whole add-on. */
  | { readonly is: 'pause' | 'resume'; readonly placement?: string | undefined }
  | ({ readonly is: 'undo' } & UndoChoice)
  | { readonly is: 'promote'; readonly placement: string };

/** What a viewer agrees to, each part under the words for it. */
type Terms = Readonly<Record<string, unknown>>;

export type Offer =
  | { readonly is: 'offered'; readonly input: object; readonly terms: Terms }
  /** It was done already, or it does not apply. */
  | { readonly is: 'withdrawn'; readonly why: string };

const withdrawn = (why: string): Offer => ({ is: 'withdrawn', why });
const areEqual = (a: unknown, b: unknown): boolean => JSON.stringify(a) === JSON.stringify(b);

export const isSameOffer: (a: Offer, b: Offer) => boolean = areEqual;

export function describeChange(read: Offer, now: Offer): string {
  const parts =
    read.is === 'offered' && now.is === 'offered'
      ? Object.keys(now.terms).filter((term) => !areEqual(read.terms[term], now.terms[term]))
      : [];
  const which = parts.length > 0 ? `: ${new Intl.ListFormat('en-GB').format(parts)}` : '';
  return `This changed while the dialog was open${which}. It now shows the current state.`;
}

const termsOf = ({ state, isSpecInvalid }: RolloutDetail): Terms => ({
  'the add-on itself': state.uid,
  'the newest revision': state.revision,
  'the spec': [state.generation, isSpecInvalid],
  'the undo': state.undo,
  'what is paused': [state.paused, state.pausedPlacements],
});

export const placementIn = ({ placements }: AddonColumn, key: string | undefined): PlacementRollout | undefined =>
  placements.find((each) => each.key === key);

/** `web`, or `web on prod`. */
export function subjectOf(addon: AddonColumn, placement: string | undefined): string {
  return placement === undefined ? addon.name : `${addon.name} on ${placementIn(addon, placement)?.name ?? placement}`;
}

/** What a pause would be of, if it is still there. */
function scopeOf(addon: AddonColumn, placement: string | undefined): { readonly paused: boolean } | undefined {
  return placement === undefined ? addon : placementIn(addon, placement);
}

const NO_PLACEMENT = withdrawn('the add-on no longer has this Placement');

/** It has no precondition: a pause changes no cluster, and a revision that has just arrived is all the more reason. */
export function pauseOffer(addon: AddonColumn, placement: string | undefined): Offer {
  const scope = scopeOf(addon, placement);
  if (!scope) return NO_PLACEMENT;
  if (scope.paused) return withdrawn(`the add-on ${subjectOf(addon, placement)} is paused already`);
  return { is: 'offered', input: { placement }, terms: {} };
}

export function resumeOffer(addon: AddonColumn, placement: string | undefined, detail: RolloutDetail): Offer {
  const scope = scopeOf(addon, placement);
  if (!scope) return NO_PLACEMENT;
  if (!scope.paused) return withdrawn(`the add-on ${subjectOf(addon, placement)} was resumed already`);
  return { is: 'offered', input: { placement, expected: detail.state }, terms: termsOf(detail) };
}

/** Naming a revision overrides the replica's objections, so only a chosen one is named. `undos` fixes the other. */
export function undoOffer(addon: AddonColumn, choice: UndoChoice, detail: RolloutDetail): Offer {
  const { undo, state } = detail;
  if (undo.is !== 'allowed') return withdrawn(undo.why);
  const subject = `the add-on ${subjectOf(addon, choice.placement)}`;
  // An undo that moves nothing can still keep a revision out of a stage that waits for it.
  const isWaitedFor = addon.placements.some(({ key, stage }) => stage?.wait && (choice.placement ?? key) === key);
  if (undo.isDone || (undo.moved.length === 0 && !isWaitedFor)) {
    return withdrawn(`${subject} ${undo.to === undo.from ? 'has' : 'has returned to'} revision ${undo.to} already`);
  }
  return {
    is: 'offered',
    input: { ...choice, undos: undo.undos, expected: state },
    terms: {
      ...termsOf(detail),
      'the revision to return to': undo.undos.map(({ to }) => to),
      'the Placements that change': undo.moved,
    },
  };
}

function whyNotAwaited({ name, stage, running }: PlacementRollout): string {
  if (!stage) return `the Placement ${name} is no longer a stage`;
  if (stage.wait) return `the stage ${name} is not waiting for an approval now: it waits because ${stage.wait}`;
  const has = running?.revision ? `: it has revision ${running.revision}` : '';
  if (!stage.approval) return `the stage ${name} needs no approval now${has}`;
  const { revision, by } = stage.approval;
  return `revision ${revision} was approved for ${name} already${by ? `, by ${by}` : ''}`;
}

/** The id stands for the revision and its configs, so the replica needs nothing else to refuse another. */
export function promotionOffer(addon: AddonColumn, key: string): Offer {
  const placement = placementIn(addon, key);
  const awaited = placement?.stage?.awaited;
  if (!placement) return NO_PLACEMENT;
  if (!awaited) return withdrawn(whyNotAwaited(placement));
  return {
    is: 'offered',
    input: { stage: key, id: awaited.id },
    terms: {
      'the revision': awaited,
      'the revision that it replaces': placement.running,
      'what is paused': placement.paused,
    },
  };
}

interface Comparison {
  readonly value?: RevisionChanges | undefined;
  readonly failure?: { readonly status: number } | undefined;
}

const removalsIn = ({ groups }: RevisionChanges): string[] =>
  [
    ...new Set(
      groups.flatMap(({ objects = [] }) => objects.filter(isRemoval).map(({ is, object }) => `${is} ${object}`)),
    ),
  ].sort();

const clustersIn = ({ groups, omitted }: RevisionChanges): string[] =>
  [...groups.flatMap(({ clusters }) => clusters), ...omitted].sort();

/**
 * An offer stands only once its changes are shown, or cannot be. A promotion also waits for a replica that is busy. An undo is
 * urgent, and is for whichever clusters the revision has reached, so only a deletion makes it a new offer.
 */
export function onceCompared(offer: Offer, comparison: Comparison, action: 'undo' | 'promote'): Offer | undefined {
  if (offer.is === 'withdrawn') return offer;
  const { value, failure } = comparison;
  const isComing = !failure || (action === 'promote' && failure.status === 429);
  if (failure?.status === 409 || (!value && isComing)) return undefined;
  const clusters = action === 'promote' && { 'the clusters': value && clustersIn(value) };
  return { ...offer, terms: { ...offer.terms, ...clusters, 'what is deleted': value ? removalsIn(value) : [] } };
}

/** Nothing is offered until the list is exact, because the approval would cover another set. */
export function approvalOffer({ name, held, approvedRemoval }: AddonColumn, hold: Hold | undefined): Offer | undefined {
  if (!held) return withdrawn(`no removal of ${name} is held any more: it was approved, or its cause is gone`);
  if (!hold?.exact) return undefined;
  const { id, paused, revisions, deletesData } = hold;
  if (id === approvedRemoval) return withdrawn('this removal is approved already');
  const clusters = hold.clusters.map(({ name, keepsObjects }) => ({ name, keepsObjects }));
  return {
    is: 'offered',
    input: { id, clusters, expected: { paused } },
    terms: {
      'the clusters': [clusters.map(({ name }) => name), revisions],
      'what is deleted': [clusters.filter(({ keepsObjects }) => !keepsObjects), deletesData],
      'what is paused': paused,
    },
  };
}
