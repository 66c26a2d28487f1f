import type { DeliveryRequest } from '../../../delivery/delivery.js';
import type { InstallStatusInput } from '../../../domain/install/status.js';
import type { DeliveryObservation } from '../../../domain/install/work-status.js';
import type { Install } from '../../../resources/ocm/addon.js';
import type { Outcome } from '../../../system/work-queue.js';

/** What a delivery has made of an install's revision so far. */
export interface Delivered {
  /** Absent while too little is known to write a status. */
  readonly evidence: DeliveryObservation | undefined;
  /** How the pass ends, once the status is written. */
  readonly outcome: Outcome | Error;
}

export type Withdrawal =
  | { readonly is: 'withdrawn'; readonly left: string | undefined }
  | { readonly is: 'under way'; readonly note: RemovalNote | undefined; readonly outcome: Outcome };

export type RemovalNote = NonNullable<InstallStatusInput['removing']>;

/** How an install reconciler reaches its `Installer`: by mail if that runs beside the cluster's connection, or directly. */
export interface DeliveryClient {
  /** What the status says while a revision is being recorded, before any delivery has heard of it. */
  readonly noEvidence: DeliveryObservation;
  deliver(install: Install, request: DeliveryRequest & { readonly approved: boolean }): Promise<Delivered>;
  withdraw(install: Install, paused: boolean): Promise<Withdrawal>;
}
