import { isPlacementPaused } from '../domain/addon/pause.js';
import { approvalsOf, withApproval } from '../domain/rollout/approvals.js';
import { configsIn, historyOf } from '../domain/rollout/history.js';
import { describeStageWait, stageRecordsOf } from '../domain/rollout/stage-record.js';
import { isNameOf, placementNameIn, stagesOf } from '../domain/rollout/stages.js';
import type { Move } from '../domain/rollout/undo-target.js';
import { ApiError, type KubeApi } from '../kube/api.js';
import { APPROVE_STAGE, STAGES } from '../resources/marks.js';
import { isDeleting } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import { checked } from '../resources/selectors.js';
import { annotate, type ControlResult, requestedPlacement } from './addon-controls.js';
import type { Expected } from './addon-preconditions.js';

export interface AwaitedApproval {
  /** `NAMESPACE/NAME`. */
  readonly placement: string;
  /** What people call it. */
  readonly stage: string;
  /** What `promote` takes. */
  readonly id: string;
  readonly revision: number;
}

export interface Promoted extends ControlResult, AwaitedApproval {
  /** Nothing moves until it is resumed. */
  readonly paused: boolean;
}

export interface PromotionRequest {
  /** `NAME` or `NAMESPACE/NAME`. */
  readonly stage: string;
  /** That of the approval which the caller was shown, so that nobody approves a revision that they have not seen. */
  readonly id: string;
  readonly by: string | undefined;
  readonly expected?: Expected | undefined;
}

function approvalOf(addon: Addon, placement: string, id: string): AwaitedApproval {
  return { placement, stage: placementNameIn(addon, placement), id, revision: Number.parseInt(id, 10) };
}

/** The stages that wait for nothing but a person, as the controller has recorded them. */
export function awaitedApprovalsOf(addon: Addon): AwaitedApproval[] {
  if (isDeleting(addon)) return [];
  return [...stageRecordsOf(addon)].flatMap(([placement, { wait }]) =>
    wait?.is === 'approval' ? [approvalOf(addon, placement, wait.id)] : [],
  );
}

function whyNotAwaited(addon: Addon, placement: string): string {
  const { name } = addon.metadata;
  if (isDeleting(addon)) return `the add-on ${name} is being deleted`;
  const { value: stages, problem } = checked(() => stagesOf(addon));
  if (!stages) return `the stages of ${name} cannot be used: ${problem ?? ''}`;
  if (stages.length === 0) return `the add-on ${name} has no stages: they are set with the annotation ${STAGES}`;
  const subject = `the stage ${placementNameIn(addon, placement)} of ${name}`;
  const record = stageRecordsOf(addon).get(placement);
  if (record?.wait) {
    const why = describeStageWait(record.wait, (key) => placementNameIn(addon, key));
    return `${subject} is not waiting for an approval: it waits because ${why}`;
  }
  return record?.entered
    ? `${subject} is not waiting for an approval: it has revision ${record.entered.revision}, and there is no newer one for it`
    : `no replica has reported on ${subject} yet: troupe doctor says whether one is running`;
}

/** Whether the approval is on the add-on, and has let its revision in or still can. */
function isGiven(addon: Addon, { placement, id, revision }: AwaitedApproval): boolean {
  const { entered, wait } = stageRecordsOf(addon).get(placement) ?? {};
  const isCurrent =
    wait?.is === 'approval'
      ? wait.id === id
      : [entered?.revision, historyOf(addon).at(-1)?.revision].includes(revision);
  const approvals = checked(() => approvalsOf(addon)).value ?? [];
  return isCurrent && approvals.some((each) => each.id === id && isNameOf(placement, each.stage));
}

/**
 * The approval that the stage waits for, which must be `id` if there is one, unless that one has been given already. Otherwise it
 * throws an `ApiError` that says what the stage waits for.
 */
export function awaitedApprovalOf(addon: Addon, stage: string, id?: string): AwaitedApproval {
  const placement = requestedPlacement(addon, stage);
  const named = id === undefined ? undefined : approvalOf(addon, placement, id);
  if (named && isGiven(addon, named)) return named;
  const awaited = awaitedApprovalsOf(addon).find((each) => each.placement === placement);
  if (!awaited) throw new ApiError(409, whyNotAwaited(addon, placement));
  if (!named || awaited.id === id) return awaited;
  const subject = `the stage ${awaited.stage} of ${addon.metadata.name}`;
  const now = `waits for the approval ${awaited.id} of revision ${awaited.revision}`;
  throw new ApiError(409, `${subject} ${now}, not ${JSON.stringify(id)}: look at it again`);
}

/** What the approval lets in: the revision for its stage, and for the stages after it that need no approval of their own. */
export function promotionMovesOf(addon: Addon, { placement, revision }: AwaitedApproval): Move[] {
  const entry = historyOf(addon).find((each) => each.revision === revision);
  const [stages, records] = [checked(() => stagesOf(addon)).value ?? [], stageRecordsOf(addon)];
  const later = stages.slice(stages.findIndex((each) => each.placement === placement) + 1);
  const waiting = later.filter((each) => records.get(each.placement)?.wait);
  const gate = waiting.findIndex(({ needsApproval }) => needsApproval);
  const followers = waiting.slice(0, gate < 0 ? undefined : gate).map((each) => each.placement);
  return [placement, ...followers].map((key) => ({
    placement: key,
    from: records.get(key)?.entered?.configs ?? [],
    to: (entry && configsIn(entry, key)) ?? [],
  }));
}

/** Approves one revision for one stage. If that was done already, the name of whoever did it first stays. */
export function promote(api: KubeApi, name: string, request: PromotionRequest): Promise<Promoted> {
  const { stage, id, by, expected = {} } = request;
  return annotate(api, name, {
    expected,
    decide(addon) {
      const approval = awaitedApprovalOf(addon, stage, id);
      const set: Record<string, string> = isGiven(addon, approval)
        ? {}
        : { [APPROVE_STAGE]: withApproval(addon, { ...approval, by }) };
      return { set, result: { ...approval, paused: isPlacementPaused(addon, approval.placement) } };
    },
  });
}
