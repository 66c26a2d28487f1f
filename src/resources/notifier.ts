import { z } from 'zod';
import { secretRef } from './chart.js';
import { conditions } from './conditions.js';
import { integer, list, oneOf, part, stringMap, text, timestamp } from './fields.js';
import { AGE, conditionColumn, customKind, type ObjectOf } from './kind.js';
import { labelSelector } from './selectors.js';

/** The annotation by which a person asks for a test message. Any new value does. */
export const TEST_REQUESTED = 'troupe.dev/test-requested';

export const NOTIFIER_TYPES = ['webhook', 'slack', 'msteams'] as const;

export const NOTIFIER_REASONS = [
  'Halted',
  'TooManyFailures',
  'RolledBack',
  'Completed',
  'AwaitingApproval',
  'RemovalHeld',
  'DataKept',
  'ClusterOffline',
] as const;

export type NotifierType = (typeof NOTIFIER_TYPES)[number];
export type NotifierReason = (typeof NOTIFIER_REASONS)[number];

const notifierSpec = z.object({
  type: oneOf(...NOTIFIER_TYPES),
  secret: secretRef.unwrap().meta({ description: 'Its key address is the URL, and its key token signs a webhook.' }),
  reasons: list(oneOf(...NOTIFIER_REASONS)).meta({
    maxItems: 32,
    description: 'What to tell. By default, everything.',
  }),
  addonSelector: labelSelector.optional().meta({ description: 'Tell only of these add-ons, and of their clusters.' }),
});

const section = z.object({ text: z.string(), clusters: text, command: text });

/** What one request tells, whatever the format. */
const notification = z.object({
  id: z.string(),
  at: timestamp,
  reason: z.string(),
  involvedObject: z.object({ apiVersion: z.string(), kind: z.string(), name: z.string(), uid: text }),
  title: z.string(),
  sections: z.array(section),
  /** A page of the console, such as `rollouts?addon=hello`. */
  page: z.string(),
  metadata: stringMap.optional(),
});

const notifierStatus = z.object({
  observedGeneration: integer.optional(),
  conditions,
  lastSentAt: timestamp.optional(),
  dropped: integer.optional().meta({ description: 'How many messages were given up.' }),
  outbox: list(notification).meta({ description: 'The messages that the receiver has not taken yet, oldest first.' }),
  ledger: text.meta({ description: 'Digests of the occurrences that need no further message.' }),
  test: part({ request: z.string(), failure: text }).meta({ description: `The answer to the last ${TEST_REQUESTED}.` }),
});

export const Notifiers = customKind({
  group: 'troupe.dev',
  versions: ['v1alpha1'],
  kind: 'Notifier',
  plural: 'notifiers',
  namespaced: false,
  optional: true,
  description: 'A Slack channel, a Teams workflow or a webhook that is told of rollouts, holds and outages.',
  columns: [
    { name: 'Type', type: 'string', jsonPath: '.spec.type' },
    conditionColumn('Ready', 'Ready'),
    conditionColumn('Reason', 'Ready', 'reason'),
    { name: 'Last sent', type: 'date', jsonPath: '.status.lastSentAt' },
    conditionColumn('Message', 'Ready', 'message'),
    AGE,
  ],
  body: { spec: notifierSpec, status: notifierStatus.optional() },
});

export type Notifier = ObjectOf<typeof Notifiers>;
export type NotifierSpec = z.infer<typeof notifierSpec>;
export type NotifierStatus = z.infer<typeof notifierStatus>;
export type Notification = z.infer<typeof notification>;
export type Section = z.infer<typeof section>;
