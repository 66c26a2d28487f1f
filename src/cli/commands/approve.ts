import { setTimeout as sleep } from 'node:timers/promises';
import { pruningRulesOf } from '../../domain/addon/spec.js';
import { isRevisionHeld } from '../../domain/removal/held-revision.js';
import type { HeldRemoval } from '../../domain/removal/held-removal.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { approveRemoval } from '../../operations/addon-controls.js';
import { Contents, NOTHING } from '../../operations/contents.js';
import { readHeldRemoval } from '../../operations/held-removal.js';
import { readView } from '../../operations/hub-view.js';
import { joined, outcomeOf } from '../../operations/outcome.js';
import type { Effect } from '../../operations/effects.js';
import { counted } from '../../resources/examples.js';
import { keyOf } from '../../resources/meta.js';
import { lastAppliedIn, pinnedIn } from '../../resources/ocm/references.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { isForPrograms, plain, print, remark, show } from '../output.js';
import { answerTo } from './confirmation.js';
import type { APPROVE } from './flags.js';
import { open } from './session.js';
import { effectLines } from './views.js';

const POLL_MS = 250;
const TRIES = 20;

/** The installs are marked a moment after the add-on is. */
async function settledHold(hub: KubeApi, name: string): Promise<HeldRemoval | undefined> {
  for (let tries = 1; ; tries++) {
    const held = await readHeldRemoval(hub, name);
    if (!held || held.exact || tries === TRIES) return held;
    await sleep(POLL_MS);
  }
}

async function lossesOf(hub: KubeApi, held: HeldRemoval, contents: Contents): Promise<Effect[]> {
  const { addon } = held;
  const view = await readView(hub, addon).catch(ignoring(403));
  if (view) contents.learn(view);
  const outcomeOn = async (name: string, is: Effect['is']): Promise<Pick<Effect, 'objects' | 'commands' | 'note'>> => {
    const cluster = view?.clusters.get(name);
    const install = view?.installs.get(keyOf({ namespace: name, name: addon }));
    const references = install?.status?.configReferences;
    // The configs that an install has been given are not yet what it runs while they are held.
    const applied = isRevisionHeld(install) ? lastAppliedIn(references) : pinnedIn(references);
    const running = await contents.runningOn(addon, applied, cluster);
    const wanted = is === 'lose' ? NOTHING : await contents.runningOn(addon, pinnedIn(references), cluster);
    if (!cluster || !running || !wanted) return { objects: undefined, note: undefined };
    return outcomeOf(running, wanted, pruningRulesOf(view?.addons.get(addon), cluster));
  };
  const losses: Effect[] = [];
  for (const { name: cluster, keepsObjects } of held.clusters) {
    const outcome = keepsObjects ? { objects: [], note: 'its objects would stay' } : await outcomeOn(cluster, 'lose');
    losses.push({ addon, cluster, is: 'lose', ...outcome });
  }
  for (const { cluster, why } of held.revisions) {
    const outcome = await outcomeOn(cluster, 'change');
    losses.push({ addon, cluster, is: 'change', ...outcome, note: joined(why, outcome.note) });
  }
  return losses;
}

function summaryOf({ addon, clusters, revisions, installs, why }: HeldRemoval): string[] {
  const among = `of its ${counted(installs, 'cluster')}`;
  return [
    clusters.length > 0 && `The removal of ${addon} from ${clusters.length} ${among} is held: ${why}.`,
    revisions.length > 0 &&
      `A revision of ${addon} is held on ${revisions.length} ${among}. An approval also counts for those that get it later.`,
  ].flatMap((line) => line || []);
}

const isConfirmed = async (name: string): Promise<boolean> =>
  (await answerTo(`To go ahead, type the add-on's name (${name}):`)) === name;

export async function approve(flags: Values<typeof APPROVE>, name: string): Promise<ExitCode> {
  const { reader, writer } = await open(flags);
  const held = await settledHold(reader, name);
  if (!held) {
    remark(`No removal of ${name} is held.`);
    return EXIT.no;
  }
  const losses = await lossesOf(reader, held, new Contents(reader, flags));
  await show(flags.output, { ...held, losses }, () => [
    ...summaryOf(held),
    `${held.remedy}.`,
    `The hold's id is ${plain(held.id)}.`,
    // Whoever approves should see every name.
    ...effectLines(losses, 'wide'),
  ]);
  if (flags.dryRun) return EXIT.ok;
  if (!held.exact && flags.id === undefined) {
    const remedy = `Try again, or approve whatever it covers with --id ${held.id}`;
    throw new Error(`this list does not match the hold yet. ${remedy}`);
  }
  if (!flags.yes && flags.id === undefined && !(process.stdin.isTTY && (await isConfirmed(name)))) {
    remark(`Nothing was approved. To go ahead without a question: troupe approve ${name} --id ${held.id}`);
    return EXIT.no;
  }
  await approveRemoval(writer, name, flags.id ?? held.id);
  const said = held.paused ? `Approved. ${name} is paused, so nothing goes until it is resumed.` : 'Approved.';
  if (isForPrograms(flags.output)) remark(said);
  else print(['', said]);
  return EXIT.ok;
}
