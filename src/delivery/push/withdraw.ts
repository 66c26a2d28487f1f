import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { DeliveryError, waiting } from '../../domain/install/errors.js';
import { idOf } from '../../domain/manifest.js';
import { isSecret } from '../../domain/removal/data.js';
import { leftNote, unmarked, useBy } from '../../domain/removal/kept.js';
import { ignoring } from '../../kube/api.js';
import { examples } from '../../resources/examples.js';
import { KEEP_ON_REMOVAL } from '../../resources/marks.js';
import type { RevisionHashes } from '../../sources/revisions.js';
import { carriesOn } from '../adopters.js';
import { Denied } from './executor-api.js';
import { advanceHooks, type Hooks } from './hooks.js';
import { type Inventory, type KeptEntry, lostInventory } from './inventory.js';
import { shortenKept, stillThere } from './kept.js';
import type { PushedRelease } from './pushed.js';
import { enqueueAdopters, removeObjects } from './remove.js';
import { successorsFor } from './successors.js';
import type { Target } from './target.js';

export interface Withdrawal {
  /** The pre-delete hooks of what the member has, or why they cannot be known. */
  readonly hooksFor: (source: RevisionHashes | undefined) => Promise<Hooks | { readonly problem: string }>;
  readonly hookDeadlineMs: number;
  readonly isChart: (source: RevisionHashes | undefined) => Promise<boolean>;
  readonly mayBeChart: (source: RevisionHashes | undefined) => Promise<boolean>;
  readonly release: PushedRelease;
  /** Whether the hub knows that the member was given something. */
  readonly wasApplied: boolean;
}

/** A chart's delete hooks get one deadline before its objects go, and one after. */
async function awaitChartHooks(
  target: Target,
  withdrawal: Withdrawal,
  moment: 'pre' | 'post',
): Promise<string | undefined> {
  const start = moment === 'pre' ? 'hooksSince' : 'emptySince';
  const unfinished = await withdrawal.release.runDeleteHooks(moment).catch(async (error: unknown) => {
    // A hook that waits for rights has not begun, so the deadline begins again once it has them.
    const inventory = await target.inventory.read();
    if (error instanceof Denied && inventory[start]) await target.inventory.write({ ...inventory, [start]: undefined });
    throw error;
  });
  if (!unfinished) return undefined;
  const inventory = await target.inventory.read();
  const since = inventory[start] ?? Date.now();
  await target.inventory.write({ ...inventory, revision: undefined, [start]: since });
  if (Date.now() - since < withdrawal.hookDeadlineMs) throw waiting(unfinished);
  return `${moment}-delete hooks did not finish by their deadline (${unfinished})`;
}

/** Resolves when the removal may go on, with what went wrong on the way. Until then it throws. */
async function awaitHooks(target: Target, withdrawal: Withdrawal): Promise<string | undefined> {
  const { hooksFor, hookDeadlineMs } = withdrawal;
  const inventory = await target.inventory.read();
  if (await withdrawal.isChart(inventory.source)) return awaitChartHooks(target, withdrawal, 'pre');
  const hooks = await hooksFor(inventory.source);
  if ('problem' in hooks) return `pre-delete hooks were skipped: ${hooks.problem}`;
  if (hooks.manifests.length === 0) return undefined;
  const unfinished = await advanceHooks(target, inventory, hooks);
  if (unfinished.length === 0) return undefined;
  const { hooksSince = 0 } = await target.inventory.read();
  if (Date.now() - hooksSince < hookDeadlineMs) throw waiting(`Pre-delete hook ${examples(unfinished, 2)}`);
  return `pre-delete hooks did not finish by their deadline (${examples(unfinished, 2)})`;
}

function withKept(inventory: Inventory, kept: readonly KeptEntry[]): Inventory {
  const ids = new Set(kept.map(idOf));
  return { ...inventory, objects: inventory.objects.filter((entry) => !ids.has(idOf(entry))), kept: [...kept] };
}

async function removeAll(target: Target, withdrawal: Withdrawal): Promise<string[]> {
  const { inventory, hub } = target;
  const { objects, revision, source, hooksOver, kept: keptBefore } = await inventory.read();
  const successorOf = await successorsFor(target, objects, await hub.adopters.on(hub.cluster));
  const own = objects.filter(({ borrowed }) => !borrowed);
  const runsHooks = !carriesOn(own, (object) => successorOf(object) !== undefined);
  const isInstalled = objects.length > 0 || revision !== undefined;
  if (isInstalled && !hooksOver) {
    const problem = runsHooks ? await awaitHooks(target, withdrawal) : undefined;
    // Without its revision, a withdrawal that is cut short does not look like a finished install.
    await inventory.write({ ...(await inventory.read()), revision: undefined, hooksOver: { problem } });
  }
  const last = await inventory.read();
  const isChart = await withdrawal.isChart(last.source);
  const left = await removeObjects(target, {
    leaving: last.objects,
    staying: [],
    kept: last.kept ?? [],
    mayBeChart: await withdrawal.mayBeChart(last.source),
    isUninstall: true,
    use: useBy([]),
    successorOf,
    recordKept: async (kept) => inventory.write(withKept(await inventory.read(), kept)),
  });
  const unfinished = isChart && runsHooks ? await awaitChartHooks(target, withdrawal, 'post') : undefined;
  const hooks = isChart ? await stillThere(target, await withdrawal.release.dataHooks()) : [];
  const kept = await stillThere(target, (await inventory.read()).kept ?? []);
  // A generated value may also stand in objects that have gone, and only the record can bring it back there.
  // A template may have followed a chart. But a member that has only had templates need not let Troupe read Secrets.
  if (!kept.some(isSecret)) await withdrawal.release.forget().catch(ignoring(...(isChart ? [] : [403])));
  if (kept.length < ((await inventory.read()).kept?.length ?? 0)) {
    await shortenKept(target, inventory, unmarked(kept), false);
  }
  const remains: Inventory = { version: 1, executor: target.executor, objects: [], kept: unmarked(kept) };
  await (kept.length > 0 ? inventory.write(remains) : inventory.remove());
  enqueueAdopters(target, objects, successorOf);
  const isLost = withdrawal.wasApplied && !source && !keptBefore;
  const leftHooks = leftNote({ 'left as hooks that hold data': hooks });
  return [last.hooksOver?.problem, left, leftHooks, unfinished, isLost ? lostInventory(target) : undefined].filter(
    (note) => note !== undefined,
  );
}

/** Takes one step of an uninstall that the hub has confirmed: the hooks, then the objects, then the inventory. */
export async function withdraw(target: Target, withdrawal: Withdrawal): Promise<DeliveryState> {
  try {
    const left = await removeAll(target, withdrawal);
    return { is: 'withdrawn', ...(left.length > 0 && { left: (await target.hub.redactor())(left.join('; ')) }) };
  } catch (error) {
    if (error instanceof Denied) {
      const wayOut = `To leave the remaining objects instead, annotate the install ${KEEP_ON_REMOVAL}: "true"`;
      return { is: 'waiting', message: `${error.message}. ${wayOut}` };
    }
    // Waiting is no failure here, and a backoff would overshoot the deadlines.
    if (error instanceof DeliveryError) return error.state;
    throw error;
  }
}
