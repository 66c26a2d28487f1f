import { z } from 'zod';
import { undoTargetOf } from '../../domain/rollout/undo-target.js';
import { accessTo } from '../../resources/identity.js';
import { UNDO } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import { type Addon, Addons } from '../../resources/ocm/addon.js';
import type { Call } from '../contract.js';
import { parseInput } from '../errors.js';
import { denial } from '../identity/authenticator.js';
import type { Rights, RolloutDetail } from './wire.js';

// What the console has to know before it offers an action.

/** Every action reads the add-on and patches it. This reads nothing, so it answers one who may not even read. */
export async function rightsOf(call: Call, name = ''): Promise<Rights> {
  const needed = ['get', 'patch'].map((verb) => accessTo(Addons, verb, { name }));
  const granted = await Promise.all(needed.map((access) => call.may(access)));
  const missing = needed.filter((_, at) => !granted[at]);
  const [first] = missing;
  const verb = missing.map((access) => access.verb).join(' or ');
  return { denial: first && denial(call.caller, { ...first, verb }).message };
}

const undoQuery = z.object({ toRevision: z.coerce.number().int().min(1).optional(), placement: z.string().optional() });

export function undoFor(addon: Addon, query: URLSearchParams): RolloutDetail['undo'] {
  const target = undoTargetOf(addon, parseInput(undoQuery, Object.fromEntries(query)));
  if (target.is !== 'allowed') return target;
  const { moves, annotation, ...rest } = target;
  const isDone = annotation === (annotationOf(addon, UNDO) ?? null);
  return { ...rest, moved: moves.map(({ placement }) => placement), isDone };
}
