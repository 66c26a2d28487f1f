import { shortened } from '../../resources/conditions.js';
import { type InstallState, STATES } from '../reasons.js';

/** Room for a pod's reason with its image or exit code. Two of these fit an add-on's message. */
const CAUSE_LIMIT = 700;

export interface Cause {
  readonly cluster: string;
  readonly message: string;
}

/** The most pressing thing that one of these installs says. It takes one pass, because they may be a whole fleet's. */
export function causeAmong(
  clusters: Iterable<string>,
  stateOn: (cluster: string) => InstallState | undefined,
): Cause | undefined {
  let worst: (Cause & { readonly rank: number }) | undefined;
  for (const cluster of clusters) {
    const { is, message } = stateOn(cluster) ?? {};
    if (!is || !message) continue;
    const rank = STATES.indexOf(is);
    if (!worst || rank < worst.rank || (rank === worst.rank && cluster < worst.cluster)) {
      worst = { cluster, message, rank };
    }
  }
  return worst && { cluster: worst.cluster, message: shortened(worst.message, CAUSE_LIMIT) };
}

export const describeCause = (cause: Cause | undefined): string | undefined =>
  cause && `On ${cause.cluster}: ${cause.message}`;

export const sentences = (...parts: (string | false | undefined)[]): string => parts.filter(Boolean).join('. ');
