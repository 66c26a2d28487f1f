import { ignoring } from '../../resources/api.js';
import type { DeliveryState } from '../addon/messages.js';
import type { Hashes } from '../common/revisions.js';
import { examples } from '../common/status.js';
import type { PushedRelease } from '../charts/pushed.js';
import { advanceHooks, type Hooks } from './hooks.js';
import { removeObjects } from './remove.js';
import { Halt, type Site, waiting } from './site.js';

export interface Withdrawal {
  /** The pre-delete hooks of what the member has, or why they cannot be known. */
  readonly hooksFor: (source: Hashes | undefined) => Promise<Hooks | { readonly problem: string }>;
  readonly hookDeadlineMs: number;
  readonly isChart: (source: Hashes | undefined) => Promise<boolean>;
  readonly release: PushedRelease;
}

/** A chart's delete hooks get one deadline before its objects go, and one after. */
async function awaitChartHooks(
  site: Site,
  withdrawal: Withdrawal,
  moment: 'pre' | 'post',
): Promise<string | undefined> {
  const unfinished = await withdrawal.release.runDeleteHooks(moment);
  if (!unfinished) return undefined;
  const [inventory, start] = [await site.inventory.read(), moment === 'pre' ? 'hooksSince' : 'emptySince'] as const;
  const since = inventory[start] ?? Date.now();
  await site.inventory.write({ ...inventory, revision: undefined, [start]: since });
  if (Date.now() - since < withdrawal.hookDeadlineMs) throw waiting(unfinished);
  return `${moment}-delete hooks did not finish by their deadline (${unfinished})`;
}

/** Resolves when the removal may go on, with what went wrong on the way. Until then it throws. */
async function awaitHooks(site: Site, withdrawal: Withdrawal): Promise<string | undefined> {
  const { hooksFor, hookDeadlineMs } = withdrawal;
  const inventory = await site.inventory.read();
  if (await withdrawal.isChart(inventory.source)) return awaitChartHooks(site, withdrawal, 'pre');
  const hooks = await hooksFor(inventory.source);
  if ('problem' in hooks) return `pre-delete hooks were skipped: ${hooks.problem}`;
  if (hooks.manifests.length === 0) return undefined;
  const unfinished = await advanceHooks(site, inventory, hooks);
  if (unfinished.length === 0) return undefined;
  const { hooksSince = 0 } = await site.inventory.read();
  if (Date.now() - hooksSince < hookDeadlineMs) throw waiting(`Pre-delete hook ${examples(unfinished, 2)}`);
  return `pre-delete hooks did not finish by their deadline (${examples(unfinished, 2)})`;
}

async function removeAll(site: Site, withdrawal: Withdrawal): Promise<string[]> {
  const { inventory } = site;
  inventory.expire();
  const { objects, revision, hooksOver } = await inventory.read();
  const isInstalled = objects.length > 0 || revision !== undefined;
  if (isInstalled && !hooksOver) {
    const problem = await awaitHooks(site, withdrawal);
    // Without its revision, a withdrawal that is cut short does not look like a finished install.
    await inventory.write({ ...(await inventory.read()), revision: undefined, hooksOver: { problem } });
  }
  const last = await inventory.read();
  const left = await removeObjects(site, last.objects);
  const isChart = await withdrawal.isChart(last.source);
  const unfinished = isChart ? await awaitChartHooks(site, withdrawal, 'post') : undefined;
  // A template may have followed a chart. But a member that has only had templates need not let Troupe read Secrets.
  await withdrawal.release.forget().catch(ignoring(...(isChart ? [] : [403])));
  await inventory.remove();
  return [last.hooksOver?.problem, left, unfinished].filter((note) => note !== undefined);
}

/** Takes one step of an uninstall that the hub has confirmed: the hooks, then the objects, then the inventory. */
export async function withdraw(site: Site, withdrawal: Withdrawal): Promise<DeliveryState> {
  try {
    const left = await removeAll(site, withdrawal);
    return { is: 'withdrawn', ...(left.length > 0 && { left: left.join('; ') }) };
  } catch (error) {
    // Waiting is no failure here, and a backoff would overshoot the deadlines.
    if (error instanceof Halt) return error.state;
    throw error;
  }
}
