import { z } from 'zod';
import type { SourcePrograms } from '../../adapters/source-programs.js';
import { type HistoryEntry, historyOf, lastGoodIn } from '../../domain/rollout/history.js';
import { type Move, undoTargetOf } from '../../domain/rollout/undo-target.js';
import type { KubeApi } from '../../kube/api.js';
import { readAddon } from '../../operations/addon-controls.js';
import { Contents } from '../../operations/contents.js';
import { awaitedApprovalOf, promotionMovesOf } from '../../operations/promotion.js';
import { type ChangeRequest, movesBetween, revisionChanges } from '../../operations/revision-changes.js';
import { Secrets } from '../../resources/core.js';
import { type Access, accessTo } from '../../resources/identity.js';
import { isDnsLabel } from '../../resources/marks.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import {
  configKeyOf,
  isClusterLabels,
  isDeploymentConfig,
  isTemplate,
  type Pinned,
} from '../../resources/ocm/references.js';
import { systemClock } from '../../system/clock.js';
import { childOf } from '../../system/signals.js';
import type { ApiSetup, Call } from '../contract.js';
import { HttpError, parseInput } from '../errors.js';
import { FairSemaphore, type SemaphoreLimits } from '../fair-semaphore.js';
import { denial } from '../identity/authenticator.js';
import { LIST_ACTORS } from '../rest/actors.js';
import type { ChangesQuery, RevisionChanges } from './changes-wire.js';

/** A comparison runs one program at a time, so all viewers together take one of the pool's places for renders. */
const COMPARISONS: SemaphoreLimits = {
  atOnce: 1,
  inAll: 1,
  longestQueue: 16,
  withinMs: 4000,
  refusal: 'this replica compares revisions for one viewer at a time, and is busy',
};

const revision = z.coerce.number().int().min(1);
const querySchema: z.ZodType<ChangesQuery> = z.discriminatedUnion('of', [
  z.object({ of: z.literal('promotion'), stage: z.string(), id: z.string() }),
  z.object({ of: z.literal('undo'), toRevision: revision.optional(), placement: z.string().optional() }),
  z.object({ of: z.literal('revisions'), from: revision, to: revision }),
  z.object({ of: z.literal('cluster'), cluster: z.string().refine(isDnsLabel, 'no cluster can have this name') }),
]);

interface Replica {
  /** With Troupe's own rights. */
  readonly hub: KubeApi;
  readonly namespace: string;
  readonly programs: SourcePrograms;
}

type Comparison = Pick<ChangeRequest, 'moves' | 'compare' | 'cluster'> & Pick<RevisionChanges, 'since'>;

function entryOf(addon: Addon, number: number): HistoryEntry {
  const entry = historyOf(addon).find((each) => each.revision === number);
  if (!entry) throw new HttpError('NotFound', `the history of ${addon.metadata.name} has no revision ${number}`);
  return entry;
}

function promotionOf(addon: Addon, stage: string, id: string): Move[] {
  const awaited = awaitedApprovalOf(addon, stage);
  if (awaited.id !== id) throw new HttpError('Conflict', `the stage now waits for revision ${awaited.revision}`);
  return promotionMovesOf(addon, awaited);
}

function comparisonOf(addon: Addon, query: ChangesQuery): Comparison {
  switch (query.of) {
    case 'promotion':
      return { compare: 'now-to', moves: promotionOf(addon, query.stage, query.id) };
    case 'undo': {
      const target = undoTargetOf(addon, query);
      if (target.is !== 'allowed') throw new HttpError(target.is === 'refused' ? 'Conflict' : 'NotFound', target.why);
      return { compare: 'now-to', moves: target.moves };
    }
    case 'revisions':
      return { compare: 'from-to', moves: movesBetween(entryOf(addon, query.from), entryOf(addon, query.to)) };
    case 'cluster': {
      const good = lastGoodIn(historyOf(addon));
      const moves = good ? movesBetween(good, good) : [];
      return { compare: 'from-now', moves, cluster: query.cluster, since: good?.revision };
    }
  }
}

/** A template and a deployment config hold all of their own content. Any other config's comes from elsewhere. */
function maySee(call: Call, config: Pinned): Promise<boolean> {
  const { name, namespace } = config;
  if (isTemplate(config)) return call.may(accessTo(Templates, 'get', { name }));
  if (isDeploymentConfig(config)) return call.may(accessTo(DeploymentConfigs, 'get', { namespace, name }));
  return Promise.resolve(isClusterLabels(config));
}

/** Asks the hub once for each config, however many clusters have it. */
function reviewerFor(call: Call): ChangeRequest['maySee'] {
  const answers = new Map<string, Promise<boolean>>();
  return (config) => {
    const answer = answers.get(configKeyOf(config)) ?? maySee(call, config);
    answers.set(configKeyOf(config), answer);
    return answer;
  };
}

/**
 * Revisions are Secrets, next to every member's credentials, so few may read them. The right to `changes` stands in for that,
 * and gives less. All else is read as the viewer, and no content is kept from one request to the next.
 */
async function changesFor(call: Call, replica: Replica, addon: Addon, query: ChangesQuery): Promise<RevisionChanges> {
  const { since, ...comparison } = comparisonOf(addon, query);
  const secrets = accessTo(Secrets, 'get', { namespace: replica.namespace });
  const changes: Access = { ...LIST_ACTORS, verb: 'get', resource: 'changes', name: addon.metadata.name };
  const isOnBehalf = !(await call.may(secrets)) && (await call.may(changes));
  const contents = new Contents(isOnBehalf ? replica.hub.within({ signal: call.signal }) : call.hub, replica);
  const request = { addon, ...comparison, signal: call.signal, maySee: isOnBehalf ? reviewerFor(call) : undefined };
  const report = await revisionChanges(call.hub, request, contents);
  if (report.groups.some(({ isOutline }) => isOutline)) {
    const configs = 'If the add-on has only templates and deployment configs, the right to get those is enough';
    return { ...report, since, withheld: `${denial(call.caller, secrets).message}. ${configs}` };
  }
  const isRefused = !isOnBehalf && contents.revisions.isForbidden;
  return { ...report, since, withheld: isRefused ? denial(call.caller, changes).message : undefined };
}

/** Adds the console's comparisons of revisions, which render as the controller does. */
export function serveChanges(api: ApiSetup, replica: Replica): void {
  const semaphore = new FairSemaphore(systemClock, COMPARISONS);
  api.route({
    method: 'GET',
    path: '/console/api/rollouts/:name/changes',
    async handle(call) {
      const query = parseInput(querySchema, Object.fromEntries(call.query));
      const addon = await readAddon(call.hub, call.params.name ?? '');
      // The turn ends with the work, so a client that is slow to read the answer holds up nobody.
      const turn = childOf(call.signal);
      try {
        await semaphore.acquire(call.caller.user, turn.signal);
        return await changesFor(call, replica, addon, query);
      } finally {
        turn.abort();
      }
    },
  });
}
