import { shortened } from '../../resources/conditions.js';
import { examples } from '../../resources/examples.js';
import { apiVersionOf, type KindName } from '../../resources/kind.js';
import { refOf, timestampOf } from '../../resources/meta.js';
import {
  type Notification,
  type Notifier,
  type NotifierReason,
  Notifiers,
  type Section,
} from '../../resources/notifier.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { grouped } from '../../system/grouped.js';
import { sentences } from '../install/cause.js';
import { reasonFor } from './filter.js';
import { type Details, idOf, type Occurrence } from './occurrence.js';

/** Up to this many topics with one reason get a message each. More are a storm, and share one. */
const MOST_APART = 3;
/** The sizes keep a message within what Slack and Teams take, in any script. */
const ALONE = { text: 2000, names: 2500 };
const IN_STORM = { sections: 5, text: 400, names: 300 };
const MOST_CAUSES = 3;

/** The occurrences of one topic, the newest last. */
type Topic = readonly [...Occurrence[], Occurrence];

/** What one message is to tell. */
export interface Batch {
  readonly reason: NotifierReason;
  readonly topics: readonly [Topic, ...Topic[]];
}

export interface Composition {
  readonly notifier: Notifier;
  readonly addonKind: KindName;
  /** Added to each command. */
  readonly commandSuffix: string;
  /** For the occurrences that `detailedIn` gives. */
  readonly details: ReadonlyMap<Occurrence, Details>;
  readonly now: Date;
}

const newestOf = (topic: Topic): Occurrence => topic[topic.length - 1] as Occurrence;

/** In the order in which they were found. Those that the spec no longer asks for are left out. */
export function batchesOf(occurrences: readonly Occurrence[], { spec }: Notifier): Batch[] {
  const topics = [...grouped(occurrences, ({ topic }) => topic).values()] as unknown as Topic[];
  const reasonOf = (topic: Topic): NotifierReason | undefined => reasonFor(spec, newestOf(topic));
  const byReason = grouped(topics, reasonOf);
  return topics.flatMap((topic): Batch[] => {
    const [reason, alike = []] = [reasonOf(topic), byReason.get(reasonOf(topic))];
    if (!reason) return [];
    if (alike.length <= MOST_APART) return [{ reason, topics: [topic] }];
    return topic === alike[0] ? [{ reason, topics: [topic, ...alike.slice(1)] }] : [];
  });
}

/** The occurrences that get a section of their own. */
export const detailedIn = ({ topics }: Batch): Occurrence[] => topics.slice(0, IN_STORM.sections).map(newestOf);

const distinct = (names: readonly (string | undefined)[]): string[] =>
  [...new Set(names.flatMap((name) => name ?? []))].sort();

/** As many whole names as fit, and the count of the rest. */
function namesWithin(names: readonly string[], characters: number): string | undefined {
  let room = characters;
  const over = names.findIndex((name) => (room -= name.length + 2) < 0);
  return examples(names, over < 0 ? names.length : Math.max(1, over)) || undefined;
}

/** One line, so that users' text cannot pass for another part of the message. */
const inOneLine = (text: string, limit: number): string =>
  Buffer.from(shortened(text.replace(/[\s\p{Cc}\u202a-\u202e\u2066-\u2069]+/gu, ' '), limit)).toString();

function titleOf(topic: Topic): string {
  const { reasons, addon = '', placement, revision = 0 } = newestOf(topic);
  const clusters = distinct(topic.map(({ cluster }) => cluster));
  const which = clusters.length === 1 ? clusters.join() : `${clusters.length} clusters`;
  const [what, name] = [`Revision ${revision} of ${addon}`, placement && inOneLine(refOf(placement).name, 100)];
  const where = name ? ` in ${name}` : '';
  switch (reasons[0]) {
    case 'Halted':
    case 'TooManyFailures':
      return `${what} has halted${where}`;
    case 'RolledBack':
      return `${what} was rolled back${where}`;
    case 'Completed':
      return `${what} is complete`;
    case 'AwaitingApproval':
      return `${what} awaits approval for ${name ?? ''}`;
    case 'RemovalHeld':
      return `A removal of ${addon} is held`;
    case 'DataKept':
      return `Data of ${addon} is kept on ${which}`;
    case 'ClusterOffline':
      return `${which} ${clusters.length === 1 ? 'is' : 'are'} offline`;
  }
}

/** For use after a count. */
const STORMS: Readonly<Record<NotifierReason, string>> = {
  Halted: 'rollouts have halted',
  TooManyFailures: 'rollouts have halted',
  RolledBack: 'rollouts were rolled back',
  Completed: 'rollouts are complete',
  AwaitingApproval: 'stages await approval',
  RemovalHeld: 'removals are held',
  DataKept: 'add-ons have left data behind',
  ClusterOffline: 'clusters are offline',
};

function causeOf(topic: Topic): string {
  const newest = newestOf(topic);
  if (newest.cluster === undefined || topic.length === 1) return newest.cause;
  const causes = [...grouped(topic, ({ cause }) => cause)].sort(([, a], [, b]) => b.length - a.length);
  const told = causes.slice(0, MOST_CAUSES).map(([cause, those]) => {
    const names = examples(distinct(those.map(({ cluster }) => cluster)), 2);
    return `On ${names}: ${shortened(cause, ALONE.text / (MOST_CAUSES + 1))}`;
  });
  return [...told, ...(causes.length > MOST_CAUSES ? [`Other causes: ${causes.length - MOST_CAUSES}`] : [])].join('. ');
}

function sectionOf(topic: Topic, isInStorm: boolean, { details, commandSuffix }: Composition): Section {
  const [newest, limits] = [newestOf(topic), isInStorm ? IN_STORM : ALONE];
  const { clusters: more = [], remark } = details.get(newest) ?? {};
  const clusters = distinct([...topic.map(({ cluster }) => cluster), ...more]);
  return {
    text: inOneLine(sentences(isInStorm && titleOf(topic), causeOf(topic), remark), limits.text),
    clusters: namesWithin(clusters, limits.names),
    command: newest.command + commandSuffix,
  };
}

function pageOf(topic: Topic): string {
  const { addon, cluster } = newestOf(topic);
  if (cluster === undefined) return `rollouts?${new URLSearchParams({ addon: addon ?? '' }).toString()}`;
  return topic.length === 1 ? `fleet?${new URLSearchParams({ q: cluster }).toString()}` : 'fleet';
}

function metadataOf(fields: Readonly<Record<string, string | number | undefined>>): Record<string, string> {
  const given = Object.entries(fields).filter(([, value]) => value !== undefined);
  return Object.fromEntries(given.map(([key, value]) => [key, String(value)]));
}

export function notificationOf({ reason, topics }: Batch, composition: Composition): Notification {
  const { notifier, addonKind, commandSuffix, now } = composition;
  const [[first], all] = [topics, topics.flat()];
  const { addon, cluster = '', uid, placement, revision } = newestOf(first);
  const kind = addon === undefined ? ManagedClusters : addonKind;
  const common = {
    id: idOf(notifier.metadata.uid, ...distinct(all.map(({ id }) => id)).slice(0, 100)),
    at: timestampOf(now),
    reason,
    involvedObject: { apiVersion: apiVersionOf(kind), kind: kind.kind, name: addon ?? cluster, uid },
  };
  const addons = namesWithin(distinct(all.map((each) => each.addon)), ALONE.names);
  if (topics.length === 1) {
    const metadata = metadataOf({ addons, placement: placement && inOneLine(placement, 320), revision });
    const sections = [sectionOf(first, false, composition)];
    return { ...common, title: titleOf(first), sections, page: pageOf(first), metadata };
  }
  const sections = topics.slice(0, IN_STORM.sections).map((topic) => sectionOf(topic, true, composition));
  const others = namesWithin(distinct(topics.slice(IN_STORM.sections).map((each) => newestOf(each).addon)), ALONE.text);
  if (others) sections.push({ text: `Also: ${others}`, command: `troupe status${commandSuffix}` });
  const title = `${topics.length} ${STORMS[reason]}`;
  return { ...common, title, sections, page: 'rollouts', metadata: metadataOf({ addons }) };
}

export function testNotificationOf({ metadata: { name, uid } }: Notifier, request: string, now: Date): Notification {
  return {
    id: idOf(uid, request),
    at: timestampOf(now),
    reason: 'Test',
    involvedObject: { apiVersion: apiVersionOf(Notifiers), kind: Notifiers.kind, name, uid },
    title: `A test of the Notifier ${name}`,
    sections: [{ text: "Troupe's messages arrive here. Nothing needs to be done" }],
    page: 'fleet',
  };
}
