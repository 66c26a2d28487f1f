import { z } from 'zod';

// What Troupe has put into a filer's IAM. It is stored in that filer, so it lasts exactly as long as what it describes.

/** `NAMESPACE/NAME` of the object, which stays the same when the object is restored from a backup. */
const owner = z.string();
/** The owner's reclaim policy, for when the owner is gone. */
const retain = z.boolean();
/** The SeaweedFS operator made it, and asked for no grant to use another namespace's user or policy. */
const inherited = z.literal(true).optional();
/** The SeaweedFS operator made it, and left it in place when its owner lost the grant to refer to the Seaweed. */
const ungranted = z.literal(true).optional();
const names = z.array(z.string());

const named = { name: z.string(), namespace: z.string() };
const claim = z.discriminatedUnion('is', [
  z.object({ is: z.literal('claimed'), ...named, owner, retain, ungranted }),
  // An `implicit` user was created for a Bucket's `access`. A `deleted` one is still named there, and must not return.
  z.object({ is: z.enum(['retained', 'implicit', 'deleted']), ...named }),
]);
export type Claim = z.infer<typeof claim>;

const key = z.object({ owner, retain, inherited, ungranted, user: z.string(), digest: z.string() });
export type KeyRecord = z.infer<typeof key>;

const attachment = z.object({ owner, retain, inherited, ungranted, user: z.string(), policy: z.string() });
export type AttachmentRecord = z.infer<typeof attachment>;

/** The grants of a retained bucket have no owner, and wait for the next Bucket of that name. */
const grant = z.object({ owner: owner.optional(), retain, user: z.string(), bucket: z.string() });
export type GrantRecord = z.infer<typeof grant>;

/** The changes that not every gateway is known to have. A revision is the time of the latest change. */
const unconfirmed = z.object({
  users: z.object({ revision: z.number(), names, objects: names }).optional(),
  policies: z.object({ revision: z.number(), names }).optional(),
});
export type Unconfirmed = z.infer<typeof unconfirmed>;

export const inventory = z.object({
  version: z.literal(1),
  users: z.array(claim),
  policies: z.array(claim),
  keys: z.array(key),
  attachments: z.array(attachment),
  grants: z.array(grant),
  unconfirmed,
});
export type Inventory = z.infer<typeof inventory>;

export const EMPTY_INVENTORY: Inventory = {
  version: 1,
  users: [],
  policies: [],
  keys: [],
  attachments: [],
  grants: [],
  unconfirmed: {},
};

/** The first record with each id, in the order of the ids. */
function distinct<T>(records: readonly T[], idOf: (record: T) => string): T[] {
  const byId = new Map(records.toReversed().map((record) => [idOf(record), record]));
  return [...byId].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, record]) => record);
}

/** Equal inventories are then stored as equal text. */
export function tidied({ users, policies, keys, attachments, grants, ...rest }: Inventory): Inventory {
  return inventory.parse({
    ...rest,
    users: distinct(users, ({ name }) => name),
    policies: distinct(policies, ({ name }) => name),
    keys: distinct(keys, (each) => `${each.owner} ${each.user} ${each.digest}`),
    attachments: distinct(attachments, (each) => `${each.owner} ${each.user} ${each.policy}`),
    grants: distinct(grants, (each) => `${each.owner ?? ''} ${each.user} ${each.bucket}`),
  });
}

/** What the filer may hold at any moment between two inventories. A claim ends only once the change is made. */
export function during(before: Inventory, after: Inventory): Inventory {
  const isHeld = ({ is }: Claim): boolean => is === 'claimed' || is === 'implicit';
  return tidied({
    ...after,
    users: [...after.users.filter(isHeld), ...before.users],
    policies: [...after.policies.filter(isHeld), ...before.policies],
    keys: [...after.keys, ...before.keys],
    attachments: [...after.attachments, ...before.attachments],
    grants: [...after.grants.filter((each) => each.owner !== undefined), ...before.grants],
  });
}
