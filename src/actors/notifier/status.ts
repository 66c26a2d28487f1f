import { conditionOf, type Verdict } from '../../resources/conditions.js';
import type { Notifier } from '../../resources/notifier.js';
import type { Receiver } from './receiver.js';
import type { Delivery } from './sender.js';

export interface Problem {
  readonly reason: 'InvalidSpec' | 'SecretUnusable' | 'DeliveryFailed' | 'HubUnreadable' | 'TooManyOccurrences';
  readonly message: string;
}

/** A failure stands until a message gets through, even across a restart. */
export function deliveryProblemOf(notifier: Notifier, delivery: Delivery): Problem | undefined {
  if (delivery.is === 'failing') return { reason: 'DeliveryFailed', message: delivery.message };
  const { reason, message = '' } = conditionOf(notifier, 'Ready') ?? {};
  return delivery.is === 'unknown' && reason === 'DeliveryFailed' ? { reason, message } : undefined;
}

function remarkOn({ type, token }: Receiver): string {
  if (type !== 'webhook') return `Messages go to the address${token ? `. The type ${type} uses no token` : ''}`;
  return token ? 'Messages are signed' : 'Messages are not signed, because the Secret has no key token';
}

export function readinessOf(state: Problem | Receiver): Verdict {
  return 'reason' in state
    ? { type: 'Ready', status: 'False', ...state }
    : { type: 'Ready', status: 'True', reason: 'Active', message: remarkOn(state) };
}
