import { z } from 'zod';
import type { SourcePrograms } from '../../adapters/source-programs.js';
import { type HistoryEntry, historyOf } from '../../domain/rollout/history.js';
import type { KubeApi } from '../../kube/api.js';
import { allowedUndoOf, readAddon } from '../../operations/addon-controls.js';
import { Contents } from '../../operations/contents.js';
import { readInstallsView } from '../../operations/hub-view.js';
import { awaitedApprovalOf, promotionMovesOf } from '../../operations/promotion.js';
import {
  type ChangeRequest,
  changesSinceGood,
  movesBetween,
  revisionChanges,
} from '../../operations/revision-changes.js';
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

function entryOf(addon: Addon, number: number): HistoryEntry {
  const entry = historyOf(addon).find((each) => each.revision === number);
  if (!entry) throw new HttpError('NotFound', `the history of ${addon.metadata.name} has no revision ${number}`);
  return entry;
}

async function compared(
  hub: KubeApi,
  query: ChangesQuery,
  request: Pick<ChangeRequest, 'addon' | 'maySee' | 'signal'>,
  contents: Contents,
): Promise<RevisionChanges> {
  const { addon } = request;
  const along = (compare: ChangeRequest['compare'], moves: ChangeRequest['moves']): Promise<RevisionChanges> =>
    revisionChanges(hub, { ...request, compare, moves }, contents);
  switch (query.of) {
    case 'promotion':
      return along('now-to', promotionMovesOf(addon, awaitedApprovalOf(addon, query.stage, query.id)));
    case 'undo':
      return along('now-to', allowedUndoOf(addon, query).moves);
    case 'revisions':
      return along('from-to', movesBetween(entryOf(addon, query.from), entryOf(addon, query.to)));
    case 'cluster': {
      const named = historyOf(addon).flatMap(({ courses }) => courses.flatMap(({ configs }) => configs));
      const view = await readInstallsView(hub, addon.metadata.name, named, query.cluster);
      return changesSinceGood(view, { ...request, cluster: query.cluster }, contents);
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
  const secrets = accessTo(Secrets, 'get', { namespace: replica.namespace });
  const changes: Access = { ...LIST_ACTORS, verb: 'get', resource: 'changes', name: addon.metadata.name };
  const isOnBehalf = !(await call.may(secrets)) && (await call.may(changes));
  const contents = new Contents(isOnBehalf ? replica.hub.within({ signal: call.signal }) : call.hub, replica);
  const request = { addon, signal: call.signal, maySee: isOnBehalf ? reviewerFor(call) : undefined };
  const report = await compared(call.hub, query, request, contents);
  if (report.groups.some(({ isOutline }) => isOutline)) {
    const configs = 'If the add-on has only templates and deployment configs, the right to get those is enough';
    return { ...report, withheld: `${denial(call.caller, secrets).message}. ${configs}` };
  }
  const isRefused = !isOnBehalf && contents.revisions.isForbidden;
  return { ...report, withheld: isRefused ? denial(call.caller, changes).message : undefined };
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
