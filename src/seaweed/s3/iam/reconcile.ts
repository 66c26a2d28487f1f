import pLimit from 'p-limit';
import { isSame } from '../../../index.js';
import type { IamResults, Pass, Result } from '../contract.js';
import { applyChanges, pushAgain } from './apply.js';
import { type Lag, lagOfAll, listGateways } from './gateways.js';
import { InventoryFile } from './inventory-file.js';
import { EMPTY_INVENTORY, type Unconfirmed } from './inventory.js';
import { Markers } from './markers.js';
import { closeIfUnused } from './open-gateway.js';
import { type IamPlan, planIam } from './plan/plan.js';
import { failed, type IamObjects, isLive, type Observed } from './plan/planning.js';
import { resultsOf, warningsOf } from './results.js';
import { KeySecrets } from './secrets.js';
import { readStaticUsers } from './static-users.js';
import { withUnlisted } from './vanished.js';

const READS_AT_ONCE = 4;

async function planWithKeys(observed: Observed, secrets: KeySecrets): Promise<IamPlan> {
  const limit = pLimit(READS_AT_ONCE);
  await Promise.all(observed.objects.credentials.filter(isLive).map((each) => limit(() => secrets.read(each))));
  const plan = planIam(observed);
  for (const credentials of plan.unfilled) await secrets.fill(credentials);
  return plan.unfilled.length > 0 ? planIam(observed) : plan;
}

/** Marks the end of the changes, and asks the gateways whether they have come that far. */
async function confirm(pass: Pass, markers: Markers, earlier: Unconfirmed, current: Unconfirmed): Promise<Lag> {
  if (!current.users && !current.policies) return {};
  const gateways = await listGateways(pass.api, pass.seaweed.metadata);
  const isRecent = [current.users?.revision, current.policies?.revision].includes(pass.now);
  const relyOnPushes = gateways.filter(({ hasConfigFile }) => hasConfigFile);
  const policies = relyOnPushes.some(({ hasIam }) => !hasIam) ? earlier.policies?.names : undefined;
  const missed = { users: earlier.users?.names ?? [], policies: policies ?? [] };
  const isMissed = missed.users.length + missed.policies.length > 0;
  if (relyOnPushes.length > 0) {
    if (isMissed) await pushAgain(pass.client.iam, missed);
    await markers.markPushed(current, { always: isMissed });
  }
  await markers.markLoaded(current);
  return lagOfAll(pass.api, gateways, current, isRecent);
}

async function tidySecrets(
  secrets: KeySecrets,
  { credentials }: IamObjects,
  results: Map<string, Result>,
): Promise<void> {
  for (const each of credentials) {
    const { uid } = each.object.metadata;
    if (results.get(uid)?.is !== 'done' || !('reclaimPolicy' in each)) continue;
    const refusal = await secrets.tidy(each);
    if (refusal) {
      results.set(uid, failed('SecretWriteFailed', `Cannot update or delete the generated Secret: ${refusal}`));
    }
  }
}

/**
 * Brings the filer's users and policies in line with the objects.
 *
 * Guarantees: a key is in its Secret before it is registered, and everything is in the inventory before it is in the
 * filer and until it has left it. So the next pass completes one that ended at any point.
 */
export async function reconcileIam(pass: Pass, listed: IamObjects): Promise<IamResults> {
  const { client, api, seaweed, permits, now } = pass;
  const [file, live] = [await InventoryFile.read(client.filer), await client.iam.read()];
  const inventory = file.value;
  const objects = await withUnlisted(pass, listed, inventory ?? EMPTY_INVENTORY);
  const staticUsers = await readStaticUsers(
    pass,
    live.users.filter(({ isStatic }) => isStatic).map(({ name }) => name),
  );
  const secrets = new KeySecrets(api);
  const namespace = seaweed.metadata.namespace ?? '';
  const plan = await planWithKeys(
    { namespace, objects, live, inventory, staticUsers, permits, now, secrets: secrets.states },
    secrets,
  );

  const markers = new Markers(client, live);
  const hasChanges = plan.users.length + plan.policies.length > 0;
  if (!inventory && isSame(plan.after, EMPTY_INVENTORY)) {
    const results = new Map([...plan.outcomes].map(([uid, { result }]) => [uid, result]));
    await tidySecrets(secrets, objects, results);
    return { results, warnings: live.users.length === 0 ? await closeIfUnused(pass, objects, markers) : [] };
  }

  await markers.closeGateways();
  if (hasChanges) await file.write(plan.during);
  const refusals = await applyChanges(client.iam, plan);
  const isRefused = refusals.users.size + refusals.policies.size > 0;

  const { unconfirmed } = plan.after;
  const lag = await confirm(pass, markers, inventory?.unconfirmed ?? {}, unconfirmed);
  await file.write({
    ...(isRefused ? plan.during : plan.after),
    unconfirmed: { users: lag.users && unconfirmed.users, policies: lag.policies && unconfirmed.policies },
  });

  const results = resultsOf(objects, plan, refusals, lag);
  await tidySecrets(secrets, objects, results);
  return { results, warnings: warningsOf(plan), isUnfinished: isRefused || Boolean(lag.users ?? lag.policies) };
}
