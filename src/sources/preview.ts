import { deliveryModeOf } from '../domain/delivery-mode.js';
import { accountOf } from '../domain/executor.js';
import { type Manifest, RenderError } from '../domain/manifest.js';
import type { Redact } from '../domain/redact.js';
import type { Ref } from '../resources/meta.js';
import type { ManagedCluster } from '../resources/ocm/cluster.js';
import { isChart, isClusterValues, isDeploymentConfig, isSource, type Pinned } from '../resources/ocm/references.js';
import type { WorkSpec } from '../resources/ocm/work.js';
import { objectsOf, valuesFor } from './helm/inputs.js';
import { generatedKeysIn } from './helm/passwords.js';
import type { GeneratedKey } from './helm/record.js';
import { nameOf } from './helm/release.js';
import { chartInput, type ChartInput } from './helm/revision.js';
import { type RenderSource, RenderUnfinished } from './renders.js';
import type { Revisions } from './revisions.js';
import { type Destination, render } from './template/render.js';

// What an add-on would come to on a cluster, worked out from the hub alone.

export interface Rendered {
  readonly objects: readonly Manifest[];
  readonly deleteOption?: WorkSpec['deleteOption'];
  /** The ServiceAccount of its executor. */
  readonly account?: Ref | undefined;
  readonly generated?: readonly GeneratedKey[];
  /** `NAMESPACE/NAME`, for a chart. */
  readonly release?: string | undefined;
  /** Present if values from a Secret went into it. A chart can put those anywhere, in any form. */
  readonly redact?: Redact | undefined;
}

export interface Renderers {
  readonly revisions: Revisions;
  readonly render: RenderSource;
}

/** What differs between two renders of the same input is drawn at random, and a cluster keeps what it drew first. */
function steadied(value: unknown, twin: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value === twin ? value : '(generated)';
  const memberOf = (key: string | number): unknown => Reflect.get(Object(twin) as object, key);
  if (Array.isArray(value)) return value.map((item, at) => steadied(item, memberOf(at)));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, steadied(member, memberOf(key))]));
}

/** No member is asked what it serves, so the chart sees its Kubernetes version and Helm's own list of APIs. */
function previewChart(
  source: RenderSource,
  blueprint: ChartInput,
  destination: Destination & { readonly cluster: ManagedCluster },
): Rendered {
  const { addon, cluster } = destination;
  const { executor } = blueprint.chart;
  const { redact } = valuesFor(blueprint, cluster);
  const kubeVersion = cluster.status?.version?.kubernetes;
  try {
    const { pieces, twin = pieces } = source({ addon, blueprint, cluster, kubeVersion, apiVersions: [] });
    const objects = objectsOf(steadied(pieces, twin) as typeof pieces, blueprint, destination);
    return {
      objects,
      account: executor && accountOf(executor),
      generated: generatedKeysIn({ pieces, twin }),
      release: nameOf(blueprint.chart),
      redact: blueprint.layers.some(({ secret }) => secret) ? redact : undefined,
    };
  } catch (error) {
    if (error instanceof RenderUnfinished) throw new RenderUnfinished(redact(error.message));
    throw error instanceof RenderError ? new RenderError(redact(error.message)) : error;
  }
}

/** Nothing comes back if the content is not known. Throws `RenderError` or `RenderPending`. */
export async function preview(
  { revisions, render: source }: Renderers,
  addon: string,
  configs: readonly Pinned[],
  cluster: ManagedCluster,
): Promise<Rendered | undefined> {
  const [template, config, values] = [isSource, isDeploymentConfig, isClusterValues].map(
    (test) => configs.find(test)?.hash,
  );
  if (!template || config === '' || values === '') return undefined;
  const destination = { addon, cluster, by: deliveryModeOf(cluster).name } as const;
  if (configs.some(isChart)) {
    const blueprint = await chartInput(revisions, addon, { template, config, values });
    return blueprint && previewChart(source, blueprint, destination);
  }
  const blueprint = await revisions.blueprint(addon, { template, config });
  if (!blueprint) return undefined;
  const { deleteOption, executor } = blueprint.template.agentSpec;
  return { objects: render(blueprint, destination).objects, deleteOption, account: executor && accountOf(executor) };
}
