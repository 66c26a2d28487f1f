import { memberOf } from '../../resources/values.js';
import { RenderRefused } from '../renders.js';
import type { ClusterRender } from './cluster-render.js';
import { type RenderPair, withGeneratedChecksums } from './generated.js';
import type { Answer } from './lookups.js';
import { type ChartObject, idOfChartObject, isHook } from './output.js';
import { generatedKeysIn } from './passwords.js';
import type { GeneratedKey } from './record.js';
import { type ChartJob, type ChartOutput, isForOneCluster } from './render.js';

const pairOf = ({ objects, second = objects }: ChartOutput): RenderPair => ({ objects, second });

/** What tells the release's objects from others, besides being rendered now. */
interface Ownership {
  readonly addon: string;
  /** The objects of a release that is being adopted. */
  readonly earlier: readonly ChartObject[];
}

/**
 * Which values of a render are generated. Two runs of helm show that, unless the chart finds what it generated earlier with
 * `lookup`. Then it is also rendered as at its first install, when it found none of its own objects.
 */
export class Generation {
  readonly pair: RenderPair;
  readonly #first: { readonly job: ChartJob; readonly output: ChartOutput } | 'refused' | undefined;
  /**
   * The indexes of the objects of the first install that the chart leaves out once it finds them. They stay, though Helm
   * would delete them and make new ones at the next upgrade.
   */
  readonly #createdOnce: number[] = [];

  /** `render` throws `RenderPending` until helm has run. */
  constructor(
    private readonly seen: ClusterRender,
    private readonly render: (job: ChartJob) => ChartOutput,
    { addon, earlier }: Ownership,
  ) {
    const { job, output } = seen;
    const rendered = new Set(output.objects.map(idOfChartObject));
    const adopted = new Set(earlier.map(idOfChartObject));
    const isOwn = (found: Answer['objects'][number]): boolean =>
      found.addon === addon || rendered.has(found.id) || adopted.has(found.id);
    const answers = [...(job.answers ?? [])];
    const own = new Set(answers.flatMap(([, { objects }]) => objects.filter(isOwn).map(({ id }) => id)));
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
      return own.has(id) && !rendered.has(id) && !isHook(object) ? i : [];
    });
    const objects = this.#withCreatedOnce(this.pair.objects, first.objects);
    this.pair = withGeneratedChecksums(
      { objects, second: this.#withCreatedOnce(this.pair.second, first.second) },
      first,
    );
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
    const first = typeof this.#first === 'object' && this.#createdOnce.length > 0 ? own(this.#first) : [];
    return this.#withCreatedOnce(own(this.seen), first);
  }

  /** The generated keys of Secrets among what will be `applied`. `before` stands in if a first install cannot be rendered. */
  keysIn(applied: readonly ChartObject[], before: readonly GeneratedKey[]): GeneratedKey[] {
    const fresh = generatedKeysIn(this.pair, applied);
    const first = this.#firstOutput;
    const found = this.#first === 'refused' ? before : first ? generatedKeysIn(pairOf(first)) : [];
    const manifests = new Map(applied.map((object) => [idOfChartObject(object), object.manifest]));
    const isApplied = ({ id, key }: GeneratedKey): boolean => Boolean(memberOf(manifests.get(id)?.data, key));
    return [
      ...new Map([...found.filter(isApplied), ...fresh].map((each) => [`${each.id} ${each.key}`, each])).values(),
    ];
  }

  get #firstOutput(): ChartOutput | undefined {
    return typeof this.#first === 'object' ? this.#first.output : undefined;
  }

  #withCreatedOnce(objects: readonly ChartObject[], first: readonly ChartObject[]): ChartObject[] {
    return [...objects, ...this.#createdOnce.flatMap((i) => first[i] ?? [])];
  }
}
