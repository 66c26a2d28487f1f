import { isPushed } from '../../resources/marks.js';
import type { Ref } from '../../resources/meta.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import {
  isChart,
  isClusterValues,
  isDeploymentConfig,
  isPackage,
  type Pinned,
} from '../../resources/ocm/references.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import { objectsOf, valuesFor } from '../charts/inputs.js';
import { generatedKeysIn } from '../charts/passwords.js';
import type { GeneratedKey } from '../charts/record.js';
import { nameOf } from '../charts/release.js';
import { type RenderSource, RenderUnfinished } from '../charts/renders.js';
import { type ChartBlueprint, chartBlueprint } from '../charts/revision.js';
import type { Conceal } from '../charts/values.js';
import { accountOf } from '../delivery/executor.js';
import { type Manifest, RenderError } from '../templates/manifest.js';
import { type Destination, render } from '../templates/render.js';
import type { Revisions } from './revisions.js';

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
  readonly conceal?: Conceal | undefined;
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
  blueprint: ChartBlueprint,
  destination: Destination & { readonly cluster: ManagedCluster },
): Rendered {
  const { addon, cluster } = destination;
  const { executor } = blueprint.chart;
  const { conceal } = valuesFor(blueprint, cluster);
  const kubeVersion = cluster.status?.version?.kubernetes;
  try {
    const { pieces, twin = pieces } = source({ addon, blueprint, cluster, kubeVersion, apiVersions: [] });
    const objects = objectsOf(steadied(pieces, twin) as typeof pieces, blueprint, destination);
    return {
      objects,
      account: executor && accountOf(executor),
      generated: generatedKeysIn({ pieces, twin }),
      release: nameOf(blueprint.chart),
      conceal: blueprint.layers.some(({ secret }) => secret) ? conceal : undefined,
    };
  } catch (error) {
    if (error instanceof RenderUnfinished) throw new RenderUnfinished(conceal(error.message));
    throw error instanceof RenderError ? new RenderError(conceal(error.message)) : error;
  }
}

/** Nothing comes back if the content is not known. Throws `RenderError` or `RenderPending`. */
export async function preview(
  { revisions, render: source }: Renderers,
  addon: string,
  configs: readonly Pinned[],
  cluster: ManagedCluster,
): Promise<Rendered | undefined> {
  const [template, config, values] = [isPackage, isDeploymentConfig, isClusterValues].map(
    (test) => configs.find(test)?.hash,
  );
  if (!template || config === '' || values === '') return undefined;
  const destination = { addon, cluster, by: isPushed(cluster) ? 'push' : 'agent' } as const;
  if (configs.some(isChart)) {
    const blueprint = await chartBlueprint(revisions, addon, { template, config, values });
    return blueprint && previewChart(source, blueprint, destination);
  }
  const blueprint = await revisions.blueprint(addon, { template, config });
  if (!blueprint) return undefined;
  const { deleteOption, executor } = blueprint.template.agentSpec;
  return { objects: render(blueprint, destination).objects, deleteOption, account: executor && accountOf(executor) };
}

/** For `.catch`: configs that cannot be rendered come to nothing. */
export function ignoringRenderErrors(error: unknown): undefined {
  if (error instanceof RenderError) return undefined;
  throw error;
}
