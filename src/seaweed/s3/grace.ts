import { type Assessed, GRANT_MISSING, hasFinalizer } from './assess.js';

export const GRACE_MS = 5000;

function hasJustLostGrant({ kind, referrer: { is, object } }: Assessed): boolean {
  const isReported = object.status?.conditions?.some(({ reason }) => reason === GRANT_MISSING);
  return is === 'denied' && hasFinalizer(kind, object) && !isReported;
}

/** Delays a pass that would withdraw access, so that a grant which is deleted and created again refuses no request. */
export class GrantGrace {
  #endsAt: number | undefined;

  /** How long the pass that has found these objects must wait. */
  waitMs(objects: readonly Assessed[], now: number): number {
    const endsAt = objects.some(hasJustLostGrant) ? (this.#endsAt ?? now + GRACE_MS) : now;
    this.#endsAt = endsAt > now ? endsAt : undefined;
    return Math.max(0, endsAt - now);
  }
}
