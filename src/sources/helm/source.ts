import { accountOf } from '../../domain/executor.js';
import { type HookPhase, isPending } from '../../domain/hooks.js';
import { ignoringRenderErrors } from '../../domain/manifest.js';
import { type Redact, redacting } from '../../domain/redact.js';
import { Charts } from '../../resources/chart.js';
import type { Stored } from '../../resources/meta.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Renders } from '../renders.js';
import type { RevisionHashes, Revisions } from '../revisions.js';
import type {
  Artifact,
  Destination,
  Preview,
  RecordLocation,
  RecordSummary,
  Render,
  RenderRequest,
  Resolver,
  ResolverOptions,
  Source,
} from '../source.js';
import { renderDirect } from './direct.js';
import { hookPhaseOf } from './hooks.js';
import { objectsOf, secretValuesOf } from './inputs.js';
import { isHook } from './output.js';
import { generatedKeysIn, generatedSecretsOf } from './passwords.js';
import type { Helm } from './program.js';
import { ReleaseRecord } from './record.js';
import { newRun, Release, releaseNameOf } from './release.js';
import { ChartRenderer } from './renderer.js';
import { ChartResolver } from './resolver.js';
import { chartInput, type ChartInput } from './revision.js';
import { renderThroughWorks } from './through-works.js';

/** What differs between two renders of the same input is generated, and a cluster keeps what it got first. */
function withPlaceholders(value: unknown, second: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value === second ? value : '(generated)';
  const at = (key: string | number): unknown => Reflect.get(Object(second) as object, key);
  if (Array.isArray(value)) return value.map((item, i) => withPlaceholders(item, at(i)));
  return Object.fromEntries(Object.entries(value).map(([key, member]) => [key, withPlaceholders(member, at(key))]));
}

class ChartArtifact implements Artifact {
  readonly registration = [];
  readonly keepsRecord = true;

  constructor(
    private readonly addon: string,
    private readonly input: ChartInput,
    private readonly renderer: ChartRenderer,
  ) {}

  get spec(): WorkSpec {
    return { executor: this.input.chart.executor };
  }

  get installName(): string {
    return releaseNameOf(this.input.chart);
  }

  redactor(cluster: Stored | undefined): Redact {
    return redacting(secretValuesOf(this.input, cluster));
  }

  paced<T>(signal: AbortSignal, pass: () => Promise<T>): Promise<T> {
    return this.renderer.pacer.run(this.addon, signal, pass);
  }

  /** No member is asked what it serves, so the chart sees its Kubernetes version and Helm's own list of APIs. */
  preview(destination: Destination, renders: Renders): Preview {
    const { input, installName } = this;
    const { executor } = input.chart;
    const kubeVersion = destination.cluster.status?.version?.kubernetes;
    const { pieces, twin = pieces } = this.renderer.render(renders, {
      ...destination,
      input,
      kubeVersion,
      apiVersions: [],
    });
    return {
      objects: objectsOf(withPlaceholders(pieces, twin) as typeof pieces, input, destination),
      account: executor && accountOf(executor),
      namespace: input.chart.namespace,
      generated: generatedKeysIn({ pieces, twin }),
      release: installName,
      redact: input.layers.some(({ secret }) => secret) ? this.redactor(destination.cluster) : undefined,
    };
  }

  async render(request: RenderRequest): Promise<Render> {
    const release = new Release(await this.#read(request.record), this.input, request, this.renderer);
    const { access } = request;
    return access.is === 'direct' ? renderDirect(release, access) : renderThroughWorks(release, access);
  }

  async hasPendingHooks(location: RecordLocation): Promise<boolean> {
    const record = await this.#read(location);
    return isPending(record.deployed && hookPhaseOf('post', record.deployed, record));
  }

  /** They are those of the render that was last applied in full, and run as its executor. */
  async deleteHooks(moment: 'pre' | 'post', _: Destination, location: RecordLocation): Promise<HookPhase | undefined> {
    const record = await this.#read(location);
    const { progress, deployed } = record;
    if (!progress || !deployed || (moment === 'post' && progress.event !== 'delete')) return undefined;
    if (progress.event !== 'delete') await record.note({ ...progress, ...newRun(), event: 'delete' });
    return hookPhaseOf(moment, deployed, record);
  }

  async #read(location: RecordLocation): Promise<ReleaseRecord> {
    const record = await ReleaseRecord.read(location);
    this.renderer.pacer.weigh(this.addon, record.size);
    await record.disown();
    return record;
  }
}

/** A Helm chart, rendered with `helm template`. Its record of each install is the release's. */
export class HelmSource implements Source {
  readonly kind = Charts;
  readonly #renderer: ChartRenderer;

  constructor(private readonly helm: Helm) {
    this.#renderer = new ChartRenderer(helm);
  }

  resolver(options: ResolverOptions): Resolver {
    return new ChartResolver(this.helm, options);
  }

  async load(revisions: Revisions, addon: string, hashes: RevisionHashes): Promise<Artifact | undefined> {
    const input = await chartInput(revisions, addon, hashes);
    return input && new ChartArtifact(addon, input, this.#renderer);
  }

  async summarize(location: RecordLocation): Promise<RecordSummary> {
    const record = await ReleaseRecord.read(location).catch(ignoringRenderErrors);
    if (!record) return { is: 'damaged' };
    await record.disown();
    const { editions } = record;
    if (editions.length === 0) return { is: 'missing' };
    const hooks = editions.flatMap(({ pieces }) => pieces.filter(isHook).map(({ manifest }) => manifest));
    return { is: 'found', generated: new Set(editions.flatMap(generatedSecretsOf)), hooks };
  }
}
