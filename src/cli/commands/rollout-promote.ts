import { withApproval } from '../../domain/rollout/approvals.js';
import { describeStageWait, stageRecordsOf } from '../../domain/rollout/stage-record.js';
import { placementNameIn } from '../../domain/rollout/stages.js';
import { hasCode, ignoring, type KubeApi } from '../../kube/api.js';
import { whoAmI } from '../../kube/reviews.js';
import { readAddon, requestedPlacement } from '../../operations/addon-controls.js';
import { addonIn, readView } from '../../operations/hub-view.js';
import { planIn } from '../../operations/planning.js';
import {
  type AwaitedApproval,
  awaitedApprovalOf,
  awaitedApprovalsOf,
  promote as approveStage,
  type Promoted,
  promotionMovesOf,
  type PromotionRequest,
} from '../../operations/promotion.js';
import { isSame } from '../../resources/compare.js';
import { APPROVE_STAGE } from '../../resources/marks.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { messageOf } from '../../system/errors.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { isForPrograms, plain, print, remark, show } from '../output.js';
import { agreesTo, NOT_TAKEN_UP, previewLines, previewOf, verdictOn } from './confirmation.js';
import type { PROMOTE } from './flags.js';
import { open, type Session } from './session.js';
import { advice, rolloutCommand } from './views.js';

type PromoteFlags = Values<typeof PROMOTE>;

const CATCH_UP_MS = 5000;

/** `rollout status` and `kubectl apply` can end a moment before the controller has recorded what follows from them. */
async function caughtUp(hub: KubeApi, name: string, stage: string): Promise<Addon> {
  const view = await readView(hub, name).catch(ignoring(403));
  if (view) {
    const addon = addonIn(view, name);
    const placement = requestedPlacement(addon, stage);
    const due = planIn(view, addon).plan.stages.get(placement)?.wait;
    const isRecorded = (seen: Addon): true | undefined =>
      isSame(stageRecordsOf(seen).get(placement)?.wait, due) || undefined;
    await verdictOn(hub, name, CATCH_UP_MS, isRecorded);
  }
  return readAddon(hub, name);
}

async function approverIn({ writer }: Session): Promise<string | undefined> {
  const user = (await whoAmI(writer).catch(ignoring(403)))?.user;
  if (!user) remark('The hub refuses to say who you are (SelfSubjectReview), so the approval has no name.');
  return user;
}

async function showPromotion(
  hub: KubeApi,
  flags: PromoteFlags,
  addon: Addon,
  approval: AwaitedApproval & Pick<PromotionRequest, 'by'>,
): Promise<void> {
  const { placement, stage, id, revision } = approval;
  const moves = promotionMovesOf(addon, approval);
  const preview = await previewOf(hub, flags, { addon, moves });
  const followers = moves.slice(1).map((move) => placementNameIn(addon, move.placement));
  const annotations = { [APPROVE_STAGE]: withApproval(addon, approval) };
  const inGit = `  ${APPROVE_STAGE}: ${JSON.stringify(annotations[APPROVE_STAGE])}`;
  const { name } = addon.metadata;
  const state = awaitedApprovalsOf(addon).some((each) => each.id === id) ? 'awaits approval' : 'has been approved';
  await show(flags.output, { addon: name, placement, stage, id, revision, followers, annotations, ...preview }, () => [
    `Revision ${revision} of ${name} ${state} for the stage ${stage}. The approval's id is ${plain(id)}.`,
    ...(followers.length > 0 ? [`It would then go on to ${followers.join(', ')} with no further approval.`] : []),
    '',
    ...previewLines(preview, flags.output),
    ...(flags.dryRun ? ['', 'To approve it from Git, give the add-on this annotation:', plain(inGit)] : []),
  ]);
}

/** Nothing comes back while the controller has yet to see the approval. */
function verdictOf(addon: Addon, { placement, id, revision }: Promoted): { problem?: string } | undefined {
  const { entered, wait } = stageRecordsOf(addon).get(placement) ?? {};
  if (!wait || entered?.revision === revision) return {};
  if (wait.is === 'approval') return wait.id === id ? undefined : { problem: 'a newer revision has taken its place' };
  return { problem: `the stage waits, because ${describeStageWait(wait, (key) => placementNameIn(addon, key))}` };
}

async function approve(
  session: Session,
  flags: PromoteFlags,
  addon: Addon,
  request: PromotionRequest,
): Promise<ExitCode> {
  const { name, uid } = addon.metadata;
  const result = await approveStage(session.writer, name, { ...request, expected: { uid } });
  const { stage, revision, changed, paused } = result;
  const verdict = await verdictOn(session.reader, name, flags.requestTimeout, (seen) => verdictOf(seen, result));
  const problem = verdict ? verdict.problem : NOT_TAKEN_UP;
  if (problem) {
    remark(`The approval of revision ${revision} for ${stage} is recorded, but ${problem}.`);
    return EXIT.no;
  }
  const said = `${changed ? 'Approved' : 'It was approved already'}. Revision ${revision} has entered the stage ${stage}.`;
  const resuming = `${rolloutCommand('resume', name, stage)}    # it is paused, so nothing moves until then`;
  if (isForPrograms(flags.output)) remark(said);
  else print(['', said, ...advice([...(paused ? [resuming] : []), rolloutCommand('status', name, stage)])]);
  return EXIT.ok;
}

async function showAndApprove(flags: PromoteFlags, name: string): Promise<ExitCode> {
  const session = await open(flags);
  const addon = await caughtUp(session.reader, name, flags.to);
  const by = await approverIn(session);
  const awaited = awaitedApprovalOf(addon, flags.to, flags.id);
  const { stage, id, revision } = awaited;
  await showPromotion(session.reader, flags, addon, { ...awaited, by });
  if (flags.dryRun) return EXIT.ok;
  const isMeant = flags.yes || flags.id !== undefined;
  if (!isMeant && !(process.stdin.isTTY && (await agreesTo(`Promote revision ${revision} to ${stage}?`)))) {
    remark(
      `Nothing was approved. To go ahead without a question: troupe rollout promote ${name} --to ${stage} --id ${id}`,
    );
    return EXIT.no;
  }
  return approve(session, flags, addon, { stage, id, by });
}

export async function promote(flags: PromoteFlags, name: string): Promise<ExitCode> {
  try {
    return await showAndApprove(flags, name);
  } catch (error) {
    if (!hasCode(error, 409)) throw error;
    remark(`Nothing was approved: ${messageOf(error)}.`);
    return EXIT.no;
  }
}
