import type { DeliveryState } from './delivery-state.js';

type Unfinished = Extract<DeliveryState, { is: 'refused' | 'waiting' | 'held' }>;

/** Ends a pass early, with what to report. The pass is tried again after a backoff. */
export class DeliveryError extends Error {
  readonly routine: boolean;

  constructor(readonly state: Unfinished) {
    super(state.message);
    this.routine = state.is !== 'refused';
  }
}

export const waiting = (message: string): DeliveryError => new DeliveryError({ is: 'waiting', message });
export const invalid = (message: string): DeliveryError =>
  new DeliveryError({ is: 'refused', reason: 'Invalid', message });
export const conflict = (message: string): DeliveryError =>
  new DeliveryError({ is: 'refused', reason: 'Conflict', message });
