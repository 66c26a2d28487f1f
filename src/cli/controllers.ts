import { addonActors } from '../actors/addon/kind.js';
import { ClusterSecrets } from '../actors/cluster/cluster-secrets.js';
import { clusterActors } from '../actors/cluster/kind.js';
import { placementActors } from '../actors/placement/kind.js';
import { missingSets, setStatuses, standardSets } from '../actors/singleton/cluster-sets.js';
import { addonApiOf, CUSTOM_KINDS } from '../actors/singleton/crds.js';
import { deletionWarning } from '../actors/singleton/deletion-warning.js';
import { leftoverSweeper } from '../actors/singleton/housekeeping.js';
import { HelmProgram } from '../adapters/helm/program.js';
import { hubAddressOf } from '../adapters/kubernetes/hub-profile.js';
import { tokenIn } from '../adapters/kubernetes/kubeconfig.js';
import type { GuardSettings } from '../domain/removal/guard.js';
import type { HubAddress } from '../kube/api.js';
import { Hub } from '../kube/hub.js';
import { SOURCE_KINDS } from '../resources/ocm/references.js';
import { seaweed } from '../seaweed/module.js';
import type { Client, Module, ServerConfig, Setup } from '../server/config.js';
import { Gateway } from '../server/gateway.js';
import { allSources } from '../sources/all.js';
import { Artifacts } from '../sources/artifacts.js';
import { Revisions } from '../sources/revisions.js';
import { pause } from '../system/clock.js';
import { messageOf } from '../system/errors.js';
import type { Settings } from './settings.js';

// Troupe's own controllers, as modules of the library's server.

/** What the controllers have in common, once the hub serves OCM's API. */
interface Shared {
  readonly hub: Hub;
  readonly hubAddress: HubAddress;
  readonly revisions: Revisions;
  readonly artifacts: Artifacts;
  readonly hookDeadlineMs: number;
  readonly guard: GuardSettings;
}

/** Holds what a client opens, for the hooks and actors that come after it. */
class Later<T> {
  #value: T | undefined;

  get value(): T {
    if (this.#value === undefined) throw new Error('a controller was set up before its clients');
    return this.#value;
  }

  set(value: T): T {
    return (this.#value = value);
  }
}

async function openShared(setup: Setup, settings: Settings): Promise<Shared> {
  const { hub: api, namespace, signal, services, log } = setup;
  const revisions = new Revisions(api, namespace);
  for (;;) {
    try {
      return {
        hub: new Hub({ api, namespace, signal, caches: services.caches, addonApi: await addonApiOf(api) }),
        hubAddress: hubAddressOf(services.profile, settings.hubUrl),
        revisions,
        artifacts: new Artifacts(revisions, allSources({ helm: new HelmProgram(settings.helm) })),
        hookDeadlineMs: settings.hookDeadline,
        guard: {
          enabled: settings.removalGuard === 'on',
          graceMs: settings.removalGrace,
          count: settings.removalHoldCount,
          share: settings.removalHoldPercent / 100,
        },
      };
    } catch (error) {
      signal.throwIfAborted();
      log.warn({ cause: messageOf(error) }, "cannot read the hub's CRDs");
      await pause(2000, signal);
    }
  }
}

function ocmApi(settings: Settings, shared: Later<Shared>): Module {
  const roles = {
    schedules: settings.controllers.includes('placements'),
    servesAddons: settings.controllers.includes('addons'),
  };
  const open = async (setup: Setup): Promise<Client> => {
    shared.set(await openShared(setup, settings));
    return {};
  };
  return {
    schemas: CUSTOM_KINDS,
    clients: [open],
    customizeSchemas(schemas) {
      const { addons, installs, templates, deploymentConfigs } = shared.value.hub.addonApi;
      for (const { plural, version } of [addons, installs, templates, deploymentConfigs]) {
        const kind = schemas.get(plural);
        if (kind) schemas.set(plural, { ...kind, version });
      }
    },
    actors: roles.schedules || roles.servesAddons ? [() => placementActors(shared.value.hub, roles)] : [],
  };
}

function clusters(settings: Settings, shared: Later<Shared>): Module {
  const sources = new Later<ClusterSecrets>();
  const gateway = new Later<Gateway>();
  const namespaces = {
    argocd: settings.argocdSecrets,
    'cluster-api': settings.clusterApiSecrets,
    'multicluster-runtime': settings.multiclusterRuntimeSecrets,
  };
  const initialData = (): Client => {
    const sets = shared.value.hub.clusterSets;
    return { problems: () => missingSets(sets).map((name) => `the cluster set ${name} does not exist yet`) };
  };
  return {
    clients: [
      ({ log }) => sources.set(new ClusterSecrets(shared.value.hub, log, namespaces)),
      (setup) => gateway.set(new Gateway(setup, settings)),
      initialData,
    ],
    actors: [
      (setup) =>
        clusterActors({
          ...shared.value,
          sources: sources.value,
          tokenIn,
          connect: setup.connect,
          connectThroughTunnel: (cluster) => gateway.value.connectThroughTunnel(cluster),
          connectToHub: settings.localCluster ? setup.services.connectToHub : undefined,
          componentsFor: setup.componentsFor,
          graceMs: settings.removalGrace,
          probeIntervalMs: settings.probeInterval,
        }),
    ],
    clusterComponents: [({ key }) => gateway.value.componentFor(key)],
    apiSetup: (api) => gateway.value.serve(api),
    singletons: { 'standard-sets': (context) => standardSets(context, shared.value.hub) },
  };
}

function placements(_: Settings, shared: Later<Shared>): Module {
  return { singletons: { 'set-statuses': (context) => setStatuses(context, shared.value.hub) } };
}

function addons(settings: Settings, shared: Later<Shared>): Module {
  return {
    schemas: SOURCE_KINDS.filter((kind) => !CUSTOM_KINDS.includes(kind)),
    actors: [() => addonActors(shared.value)],
    singletons: {
      leftovers: (context, { every }) => leftoverSweeper(context, { ...shared.value, every }),
      ...(settings.deletionWarning === 'on' && {
        'deletion-warning': (context) => deletionWarning(context, shared.value.hub.api),
      }),
    },
  };
}

const MODULES = { clusters, placements, addons, seaweed };

export function controllersOf(settings: Settings): Module & Pick<ServerConfig, 'modules'> {
  const shared = new Later<Shared>();
  const modules = Object.fromEntries(settings.controllers.map((name) => [name, MODULES[name](settings, shared)]));
  return { ...ocmApi(settings, shared), modules };
}
