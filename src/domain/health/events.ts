import type { ObjectEvent } from '../../resources/workloads.js';
import { quoted } from './health.js';
import { latestOf } from './object.js';

export const timeOfEvent = ({ metadata, lastTimestamp, eventTime, series }: ObjectEvent): number =>
  latestOf(metadata.creationTimestamp, lastTimestamp, eventTime, series?.lastObservedTime);

export function latestEvent(events: readonly ObjectEvent[], ...reasons: string[]): ObjectEvent | undefined {
  return events
    .filter(({ reason = '' }) => reasons.includes(reason))
    .sort((a, b) => timeOfEvent(a) - timeOfEvent(b))
    .at(-1);
}

/** What the latest Event with one of these reasons says. */
export function complaintIn(events: readonly ObjectEvent[], ...reasons: string[]): string | undefined {
  const event = latestEvent(events, ...reasons);
  return event && `${event.reason ?? ''}: ${quoted(event.message ?? '')}`;
}
