import type { z } from 'zod';
import { specHashOf } from '../actors/addon/configs.js';
import { objectsOf, valuesFor } from '../actors/charts/inputs.js';
import { ChartRenderer } from '../actors/charts/renderer.js';
import { type ChartBlueprint, chartBlueprint } from '../actors/charts/revision.js';
import type { Conceal } from '../actors/charts/values.js';
import { Revisions } from '../actors/common/revisions.js';
import { type Manifest, RenderError } from '../actors/templates/manifest.js';
import { type Destination, render } from '../actors/templates/render.js';
import { hasCode, type KubeApi } from '../resources/api.js';
import { contentOf } from '../resources/hash.js';
import type { Helm } from '../resources/helm.js';
import { isPushed } from '../resources/marks.js';
import type { Stored } from '../resources/meta.js';
import type { ManagedCluster } from '../resources/ocm/cluster.js';
import { isChart, isClusterValues, isDeploymentConfig, isPackage, type Pinned } from '../resources/ocm/references.js';
import type { HubView } from './hub-view.js';

export interface Rendered {
  readonly objects: readonly Manifest[];
  /** Present if values from a Secret went into it. A chart can put those anywhere, in any form. */
  readonly conceal?: Conceal | undefined;
}

export const NOTHING: Rendered = { objects: [] };

/** The stored revisions, and content that is not stored yet. One that the reader may not see is not there. */
class Drafts extends Revisions {
  readonly #drafts = new Map<string, object>();
  /** So that what is missing is asked for once, not for each cluster. */
  readonly #missing = new Set<string>();

  /** Whether the hub has refused to show one. */
  isForbidden = false;

  draft(hash: string, content: object): void {
    this.#drafts.set(hash, content);
  }

  override async content<T>(addon: string, hash: string, schema: z.ZodType<T>): Promise<T | undefined> {
    const draft = this.#drafts.get(hash);
    if (draft) return schema.safeParse(draft).success ? (draft as T) : undefined;
    if (this.#missing.has(hash)) return undefined;
    const content = await super.content(addon, hash, schema).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      this.isForbidden = true;
      return undefined;
    });
    if (!content) this.#missing.add(hash);
    return content;
  }
}

/** What differs between two renders of the same input is drawn at random, and a cluster keeps what it drew first. */
function steadied(value: unknown, twin: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value === twin ? value : '(generated)';
  const memberOf = (key: string | number): unknown => Reflect.get(Object(twin) as object, key);
  if (Array.isArray(value)) return value.map((item, at) => steadied(item, memberOf(at)));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, steadied(member, memberOf(key))]));
}

/** Renders add-ons at any revision, as the controller does. */
export class Contents {
  readonly revisions: Drafts;
  readonly #renderer: ChartRenderer;

  constructor(
    hub: KubeApi,
    namespace: string,
    readonly helm: Helm,
  ) {
    this.revisions = new Drafts(hub, namespace);
    this.#renderer = new ChartRenderer(helm);
  }

  /** Takes in the view's configs, whose content then needs no right to the stored revisions. */
  learn({ templates, deploymentConfigs }: HubView): this {
    for (const config of [...templates.values(), ...deploymentConfigs.values()]) {
      this.revisions.draft(specHashOf(config), contentOf(config));
    }
    return this;
  }

  /** Nothing comes back if the content is not known. Throws `RenderError`. */
  async render(addon: string, configs: readonly Pinned[], cluster: Stored): Promise<Rendered | undefined> {
    const [template, config, values] = [isPackage, isDeploymentConfig, isClusterValues].map(
      (test) => configs.find(test)?.hash,
    );
    if (!template || config === '' || values === '') return undefined;
    const destination = { addon, cluster, by: isPushed(cluster) ? 'push' : 'agent' } as const;
    if (configs.some(isChart)) {
      const blueprint = await chartBlueprint(this.revisions, addon, { template, config, values });
      return blueprint && this.#renderChart(blueprint, destination);
    }
    const blueprint = await this.revisions.blueprint(addon, { template, config });
    return blueprint && { objects: render(blueprint, destination).objects };
  }

  /** The same for what a cluster has been given, which may never have rendered. */
  async runningOn(addon: string, given: readonly Pinned[], cluster: Stored | undefined): Promise<Rendered | undefined> {
    try {
      return cluster && (await this.render(addon, given, cluster));
    } catch (error) {
      if (error instanceof RenderError) return undefined;
      throw error;
    }
  }

  /** No member is asked what it serves, so the chart sees its Kubernetes version and Helm's own list of APIs. */
  async #renderChart(blueprint: ChartBlueprint, destination: Destination): Promise<Rendered> {
    const { archive, releaseName, namespace } = blueprint.chart;
    const { values, conceal } = valuesFor(blueprint, destination.cluster);
    const kubeVersion = (destination.cluster as ManagedCluster).status?.version?.kubernetes;
    try {
      const request = { archive, releaseName, namespace, values, kubeVersion, apiVersions: [] };
      const { pieces, twin = pieces } = await this.#renderer.render(request);
      const objects = objectsOf(steadied(pieces, twin) as typeof pieces, blueprint, destination);
      return { objects, conceal: blueprint.layers.some(({ secret }) => secret) ? conceal : undefined };
    } catch (error) {
      throw error instanceof RenderError ? new RenderError(conceal(error.message)) : error;
    }
  }
}
