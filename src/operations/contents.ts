import { z } from 'zod';
import { type ProgramNames, type SourcePrograms, sourceProgramsOf } from '../adapters/source-programs.js';
import { specHashOf } from '../domain/addon/configs.js';
import { ignoringRenderErrors } from '../domain/manifest.js';
import { hasCode, type KubeApi } from '../kube/api.js';
import { contentOf } from '../resources/hash.js';
import type { ManagedCluster } from '../resources/ocm/cluster.js';
import type { Pinned } from '../resources/ocm/references.js';
import { allSources } from '../sources/all.js';
import { Artifacts } from '../sources/artifacts.js';
import { withRenders } from '../sources/renders.js';
import type { Snapshot } from '../sources/repository/ports.js';
import { Revisions } from '../sources/revisions.js';
import type { Preview } from '../sources/source.js';
import { systemClock } from '../system/clock.js';
import type { HubView } from './hub-view.js';

export type Rendered = Preview;

export const NOTHING: Rendered = { objects: [] };

const ANYTHING = z.unknown();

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
    // Each kind of source asks in turn, so content that is not of this schema may be of the next.
    const stored = await super.content(addon, hash, ANYTHING).catch((error: unknown) => {
      if (!hasCode(error, 403)) throw error;
      this.isForbidden = true;
      return undefined;
    });
    if (!stored) this.#missing.add(hash);
    return stored ? super.content(addon, hash, schema) : undefined;
  }
}

/** Renders add-ons at any revision, as the controller does. */
export class Contents {
  readonly revisions: Drafts;
  readonly artifacts: Artifacts;
  /** Troupe's, which has the revisions. */
  readonly namespace: string;

  /**
   * `namespace` is Troupe's. A replica gives its `programs`, whose pool bounds its memory. Each of `workingCopies` takes the
   * place of the commit of the Source of that name.
   */
  constructor(
    hub: KubeApi,
    {
      namespace,
      programs,
      ...names
    }: ProgramNames & { readonly namespace: string; readonly programs?: SourcePrograms },
    readonly workingCopies: ReadonlyMap<string, Snapshot> = new Map(),
  ) {
    this.namespace = namespace;
    this.revisions = new Drafts(hub, namespace);
    this.artifacts = new Artifacts(
      this.revisions,
      allSources({ ...(programs ?? sourceProgramsOf(names)), workingCopies }),
    );
  }

  /** Takes in the view's configs, whose content then needs no right to the stored revisions. */
  learn({ templates, deploymentConfigs }: Pick<HubView, 'templates' | 'deploymentConfigs'>): this {
    for (const config of [...templates.values(), ...deploymentConfigs.values()]) {
      this.revisions.draft(specHashOf(config), contentOf(config));
    }
    return this;
  }

  /** Nothing comes back if the content is not known. Throws `RenderError`. */
  render(
    addon: string,
    configs: readonly Pinned[],
    cluster: ManagedCluster,
    signal?: AbortSignal,
  ): Promise<Rendered | undefined> {
    return withRenders((renders) => this.artifacts.preview(configs, { addon, cluster }, renders), systemClock, signal);
  }

  /** The same for what a cluster has been given, which may never have rendered. */
  async runningOn(
    addon: string,
    given: readonly Pinned[],
    cluster: ManagedCluster | undefined,
  ): Promise<Rendered | undefined> {
    return cluster && this.render(addon, given, cluster).catch(ignoringRenderErrors);
  }
}
