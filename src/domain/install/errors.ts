import { RenderError } from '../manifest.js';
import type { Redact } from '../redact.js';
import type { DeliveryState } from './delivery-state.js';

type Unfinished = Extract<DeliveryState, { is: 'refused' | 'waiting' | 'held' }>;

/** Ends a pass early, with what to report. */
export class DeliveryError extends Error {
  readonly routine: boolean;
  readonly #given: Unfinished;

  constructor(given: Unfinished) {
    super(given.message);
    this.#given = given;
    this.routine = given.is !== 'refused';
  }

  get state(): Unfinished {
    return { ...this.#given, message: this.message };
  }
}

export const waiting = (message: string): DeliveryError => new DeliveryError({ is: 'waiting', message });
export const invalid = (message: string): DeliveryError =>
  new DeliveryError({ is: 'refused', reason: 'Invalid', message });
export const conflict = (message: string): DeliveryError =>
  new DeliveryError({ is: 'refused', reason: 'Conflict', message });

/** The member does not let the executor do something, or does not let Troupe act as it. Nothing was read or changed. */
export class Denied extends DeliveryError {
  constructor(message: string) {
    super({ is: 'refused', reason: 'Invalid', message });
  }
}

/** The hub no longer asks for this. A newer request is on its way. */
export class Superseded extends Error {}

/** The error with any secret values taken out of its message. */
export function redacted(error: unknown, redact: Redact | undefined): unknown {
  if (redact && (error instanceof DeliveryError || error instanceof RenderError)) {
    error.stack = error.message = redact(error.message);
  }
  return error;
}
