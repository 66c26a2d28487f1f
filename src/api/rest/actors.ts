import { z } from 'zod';
import type { Access } from '../../resources/identity.js';
import type { Inspector } from '../../system/inspector.js';
import type { Call } from '../contract.js';
import { HttpError } from '../errors.js';
import type { ApiRouter } from '../router.js';

/** The hub stores no such resource, but its RBAC can still speak of it. */
export const LIST_ACTORS: Access = { verb: 'list', group: 'troupe.dev', resource: 'actors' };

async function inspect<T>(call: Call, read: () => Promise<T>): Promise<T> {
  await call.authorize(LIST_ACTORS);
  return read().catch((cause: unknown) => {
    throw new HttpError('Unavailable', 'Redis, which knows where actors run, cannot be reached', { cause });
  });
}

export function serveActors(router: ApiRouter, inspector: Inspector): void {
  const text = z.string();
  router.view({
    id: 'actor',
    plural: 'actors',
    description: 'The actors that are running, each with its replica.',
    item: z.object({ id: text, kind: text, replica: text, session: text, epoch: z.int() }),
    list: (call) => inspect(call, () => inspector.actors()),
  });
  router.view({
    id: 'replica',
    plural: 'replicas',
    description: 'The replicas, by session, with how many actors of each kind they run.',
    item: z.object({
      id: text,
      replica: text,
      state: text,
      actors: z.record(text, z.int()),
      startedAt: text.optional(),
    }),
    list: async (call) =>
      (await inspect(call, () => inspector.replicas())).map((replica) => ({ ...replica, id: replica.session })),
  });
}
