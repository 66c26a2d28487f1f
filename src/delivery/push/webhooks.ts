import { z } from 'zod';
import { APPLY_ORDER, applyOrderOf, inApplyOrder } from '../../domain/apply-order.js';
import { DeliveryError } from '../../domain/install/errors.js';
import { idOf } from '../../domain/manifest.js';
import { configsUsedBy } from '../../domain/removal/data.js';
import { hasCode } from '../../kube/api.js';
import { concurrently } from '../../kube/concurrently.js';
import { storedObject } from '../../resources/meta.js';
import { messageOf } from '../../system/errors.js';
import type { Entry } from './inventory.js';
import type { Step } from './plan.js';
import type { Target } from './target.js';

// An add-on's own webhook that cannot be called must not keep out the revision that would drop or mend it.

const configuration = z.object({ webhooks: z.array(z.object({ name: z.string() })) });

export const isWebhookConfiguration = ({ kind }: { readonly kind: string }): boolean =>
  kind.endsWith('WebhookConfiguration');

/**
 * The listed configurations with the webhook that a write could not get past. The server's answer quotes only its name,
 * which a mutating and a validating one often share.
 */
export async function webhooksBehind({ api }: Target, entries: readonly Entry[], error: unknown): Promise<Entry[]> {
  if (!hasCode(error, 500) && !(error instanceof DeliveryError && error.state.is === 'waiting')) return [];
  const found: Entry[] = [];
  for (const entry of entries.filter((each) => isWebhookConfiguration(each) && !each.borrowed)) {
    const kind = await api.discover(entry.apiVersion, entry.kind);
    const { data } = configuration.safeParse(kind && (await api.get({ ...kind, schema: storedObject }, entry)));
    if (data?.webhooks.some(({ name }) => messageOf(error).includes(`"${name}"`))) found.push(entry);
  }
  return found;
}

const idOfStep = ({ desired }: Step): string => idOf(desired.identity);

/**
 * Writes what may mend the webhook ahead of its turn: its configuration if that changes, and otherwise all that the
 * webhook lets through, since any of it may be the webhook's server.
 */
export async function writeAround(
  webhooks: readonly Entry[],
  steps: readonly Step[],
  write: (step: Step) => Promise<void>,
): Promise<void> {
  const mending = steps.filter((step) => webhooks.map(idOf).includes(idOfStep(step)));
  if (mending.length > 0) {
    await concurrently(mending, write);
    return;
  }
  const unwritten = new Set(steps.map(idOfStep));
  const attempt = async (step: Step): Promise<void> => {
    const { manifest } = step.desired;
    // Pods that started on an old ConfigMap would keep it.
    if (configsUsedBy(manifest).some((id) => unwritten.has(id))) return;
    if (applyOrderOf(manifest) === APPLY_ORDER.interceptor) return;
    try {
      await write(step);
      unwritten.delete(idOfStep(step));
    } catch (error) {
      if (!(error instanceof DeliveryError) || error.state.is !== 'waiting') throw error;
    }
  };
  for (const stage of inApplyOrder(steps, ({ desired }) => desired.identity)) await concurrently(stage, attempt);
}
