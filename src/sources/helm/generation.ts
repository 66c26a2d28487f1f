import { isMap, memberOf } from '../../resources/values.js';
import { RenderRefused } from '../renders.js';
import type { ClusterRender } from './cluster-render.js';
import { type RenderPair, withGeneratedChecksums } from './generated.js';
import { forRenewalOnly, mayNeedRenewal } from './hooks.js';
import type { Answer } from './lookups.js';
import { type ChartObject, idOfChartObject, isHook } from './output.js';
import { generatedKeysIn } from './passwords.js';
import type { GeneratedKey } from './record.js';
import { type ChartJob, type ChartOutput, isForOneCluster } from './render.js';

const pairOf = ({ objects, second = objects }: ChartOutput): RenderPair => ({ objects, second });

/** Finds a key's value among the objects. */
function valuesIn(objects: readonly ChartObject[]): (key: GeneratedKey) => unknown {
  const manifests = new Map(objects.map((object) => [idOfChartObject(object), object.manifest]));
  return ({ id, key }) => memberOf(manifests.get(id)?.data, key);
}

/** What the release had before this render. */
interface Past {
  readonly addon: string;
  /** The objects of a release that is being adopted. */
  readonly earlier: readonly ChartObject[];
  /** Those of the render that the cluster has. */
  readonly generated: readonly GeneratedKey[];
}

/**
 * Which values of a render are generated. Two runs of helm show that, unless the chart finds what it generated earlier with
 * `lookup`, or leaves it out of an upgrade. Then it is also rendered as at its first install, when it found none of its own
 * objects.
 */
export class Generation {
  readonly pair: RenderPair;
  readonly #first: { readonly job: ChartJob; readonly output: ChartOutput } | 'refused' | undefined;
  /**
   * The indexes of the objects of the first install that the chart leaves out once it finds them or has generated them. They
   * stay, though Helm would delete them. A hook stays anyway, and is among them only for its certificates.
   */
  readonly #createdOnce: number[] = [];
  /** The generated keys that an upgrade leaves out or empty. They stay too, if a first install would have them. */
  readonly #omitted: readonly GeneratedKey[];

  /** `render` throws `RenderPending` until helm has run. */
  constructor(
    private readonly seen: ClusterRender,
    private readonly render: (job: ChartJob) => ChartOutput,
    private readonly past: Past,
  ) {
    const [{ job, output }, { addon, earlier, generated }] = [seen, past];
    const valueOf = valuesIn(output.objects);
    this.#omitted = job.releaseRevision > 1 ? generated.filter((key) => !valueOf(key)) : [];
    const rendered = new Set(output.objects.map(idOfChartObject));
    const adopted = new Set(earlier.map(idOfChartObject));
    const isOwn = (each: Answer['objects'][number]): boolean =>
      each.addon === addon || rendered.has(each.id) || adopted.has(each.id);
    const answers = [...(job.answers ?? [])];
    const found = answers.flatMap(([, { objects }]) => objects.filter(isOwn));
    const own = new Set([...found, ...this.#omitted].map(({ id }) => id));
    this.pair = pairOf(output);
    if (own.size === 0) return;

    const others = new Map(answers.filter(([, { objects }]) => !objects.some(isOwn)));
    const firstJob = { ...job, releaseRevision: 1, answers: others };
    try {
      this.#first = { job: firstJob, output: render(firstJob) };
    } catch (error) {
      if (!(error instanceof RenderRefused)) throw error;
      this.#first = 'refused';
      return;
    }
    const first = pairOf(this.#first.output);
    this.#createdOnce = first.objects.flatMap((object, i) => {
      const id = idOfChartObject(object);
      return own.has(id) && !rendered.has(id) && (!isHook(object) || mayNeedRenewal(object)) ? i : [];
    });
    const objects = this.#withLeftOut(this.pair.objects, first.objects);
    this.pair = withGeneratedChecksums({ objects, second: this.#withLeftOut(this.pair.second, first.second) }, first);
  }

  get generates(): boolean {
    return [this.seen.output, this.#firstOutput].some((output) => output?.second !== undefined);
  }

  /** Two renders in which the chart finds nothing that it has generated before. */
  get firstInstall(): RenderPair | undefined {
    return this.#first === 'refused' ? undefined : pairOf(this.#firstOutput ?? this.seen.output);
  }

  /** The pair's objects, with generated values that no other cluster has. */
  ownObjects(): ChartObject[] {
    const own = ({ job, output }: Pick<ClusterRender, 'job' | 'output'>): readonly ChartObject[] =>
      (isForOneCluster(job) ? output : this.render({ ...job, apiVersions: output.apiVersions, isPrivate: true }))
        .objects;
    const isNeeded = this.#createdOnce.length + this.#omitted.length > 0;
    const first = typeof this.#first === 'object' && isNeeded ? own(this.#first) : [];
    return this.#withLeftOut(own(this.seen), first);
  }

  /** The generated keys of Secrets among what will be `applied`. If a first install cannot be rendered, the old ones stay. */
  keysIn(applied: readonly ChartObject[]): GeneratedKey[] {
    const fresh = generatedKeysIn(this.pair, applied);
    const first = this.#firstOutput;
    const found = this.#first === 'refused' ? this.past.generated : first ? generatedKeysIn(pairOf(first)) : [];
    return [
      ...new Map(
        [...found.filter(valuesIn(applied)), ...fresh].map((each) => [`${each.id} ${each.key}`, each]),
      ).values(),
    ];
  }

  get #firstOutput(): ChartOutput | undefined {
    return typeof this.#first === 'object' ? this.#first.output : undefined;
  }

  #withLeftOut(objects: readonly ChartObject[], first: readonly ChartObject[]): ChartObject[] {
    const valueOf = valuesIn(first);
    const filledIn = objects.map((object) => {
      const keys = this.#omitted.filter((each) => each.id === idOfChartObject(object) && valueOf(each));
      if (keys.length === 0) return object;
      const { manifest } = object;
      const data = {
        ...(isMap(manifest.data) && manifest.data),
        ...Object.fromEntries(keys.map((each) => [each.key, valueOf(each)])),
      };
      return { ...object, manifest: { ...manifest, data } };
    });
    const createdOnce = this.#createdOnce.flatMap((i) => first[i] ?? []);
    return [...filledIn, ...createdOnce.map((object) => (isHook(object) ? forRenewalOnly(object) : object))];
  }
}
