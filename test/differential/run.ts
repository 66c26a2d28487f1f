import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../src/system/errors.js';
import type { Cluster } from './cluster.js';
import { type Difference, differencesIn, leftoversIn, type Results } from './compare.js';
import { isMeantToRefuse, reasonFor } from './deliberate.js';
import { type Fields, fieldsOf } from './fields.js';
import { freshFields, type Observation, observe, pathsOf } from './observe.js';
import type { Rig } from './rig.js';
import {
  type Applier,
  idOf,
  isCrd,
  isHook,
  manifestsAt,
  needsHelm,
  type Reference,
  REFERENCES,
  type Series,
} from './series.js';
import { helm } from './tools/helm.js';
import { kubectl } from './tools/kubectl.js';
import type { Change, Tool } from './tools/tool.js';
import { troupe } from './tools/troupe.js';

/** A difference is looked at again, because a cluster may not have finished: a deletion takes a moment, as does a log. */
const LOOKS_AFTER_MS = [0, 500, 2000];

export interface StepResult {
  readonly index: number;
  /** By tool, Troupe included. */
  readonly refusals: Readonly<Record<string, string>>;
  /** The reference tools that made the step. */
  readonly madeBy: readonly Reference[];
  /** Whether Troupe has refused a step that it should have made. */
  readonly isStuck: boolean;
  readonly objects: number;
  readonly faults: readonly Difference[];
  readonly deliberate: readonly (Difference & { readonly reason: string })[];
  readonly leftovers: readonly Difference[];
}

const NOTHING_COMPARED = { objects: 0, faults: [], deliberate: [], leftovers: [] };

function toolsOf({ helm: programs, lab }: Rig): Record<Applier, Tool> {
  return {
    helm3: helm(programs.helm3, lab.folder),
    helm4: helm(programs.helm4, lab.folder, ['--force-conflicts']),
    kubectl: kubectl(['apply']),
    'kubectl-server-side': kubectl(['apply', '--server-side', '--force-conflicts']),
    'kubectl-create': kubectl(['create']),
  };
}

/** Takes one series through its steps with every tool. */
class Run {
  readonly #references: readonly Reference[];
  readonly #clusters: readonly Cluster[];
  readonly #haveRefused = new Set<string>();
  #before = new Map<Cluster, Observation>();

  constructor(
    private readonly rig: Rig,
    private readonly series: Series,
  ) {
    this.#references = REFERENCES.filter((name) => name !== 'kubectl' || !needsHelm(series));
    this.#clusters = [rig.member, ...this.#references.map((name) => rig.references[name])];
  }

  async step(index: number, previous: StepResult | undefined): Promise<StepResult> {
    await this.#prepare(index);
    const refusals = await this.#make({
      series: this.series,
      index,
      chart: await this.rig.repository.chartOf(this.series, index),
    });
    for (const name of Object.keys(refusals)) this.#haveRefused.add(name);
    // After a refusal, a rollback takes Helm somewhere else than the others.
    const isLost = (name: string): boolean =>
      this.series.steps[index]?.is === 'rollback' && name in (previous?.refusals ?? {});
    const madeBy = this.#references.filter((name) => !(name in refusals) && !isLost(name));
    const isCompared = index >= (this.series.adoption?.at ?? 0) && !('troupe' in refusals);
    for (let look = 0; ; look++) {
      await sleep(LOOKS_AFTER_MS[look]);
      const paths = pathsOf(this.series, this.#clusters);
      const observed = await Promise.all(
        this.#clusters.map(
          async (each) => [each, await observe(this.series, each, paths, this.#before.get(each))] as const,
        ),
      );
      const now = new Map(observed);
      const found = isCompared ? await this.#compare(index, [...paths.keys()], madeBy, now) : NOTHING_COMPARED;
      if (found.faults.length > 0 && look + 1 < LOOKS_AFTER_MS.length) continue;
      this.#before = now;
      const isDue = (madeBy.length > 0 || this.series.isStrict === true) && !isMeantToRefuse(this.series, index);
      const isStuck = isDue && 'troupe' in refusals;
      return { index, refusals, madeBy, isStuck, ...found };
    }
  }

  /** The hub doubles as the cluster on which nothing is installed, so it needs only the namespace and the CRDs. */
  async #prepare(index: number): Promise<void> {
    const [step, { hub }] = [this.series.steps[index], this.rig];
    const namespace =
      index === 0 ? [{ apiVersion: 'v1', kind: 'Namespace', metadata: { name: this.series.name } }] : [];
    const meanwhile = (step?.is === 'apply' && step.meanwhile) || [];
    for (const each of [...namespace, ...meanwhile]) {
      await Promise.all(this.#clusters.map((cluster) => cluster.merge(each)));
    }
    for (const each of [...namespace, ...[...meanwhile, ...manifestsAt(this.series, index)].filter(isCrd)]) {
      await hub.replace(each);
    }
  }

  async #make(change: Change): Promise<Record<string, string>> {
    const {
      rig,
      series: { adoption },
    } = this;
    const [tools, refusals] = [toolsOf(rig), {} as Record<string, string>];
    const attempt = (name: string, making: Promise<void>): Promise<boolean> =>
      making.then(
        () => true,
        (error: unknown) => ((refusals[name] = messageOf(error)), false),
      );
    const others = Promise.all(
      this.#references.map((name) => attempt(name, tools[name](change, rig.references[name]))),
    );
    await (adoption && change.index < adoption.at
      ? attempt('predecessor', tools[adoption.from](change, rig.member))
      : attempt(
          'troupe',
          troupe(
            rig,
            change,
            others.then((made) => made.includes(true) || change.series.isStrict === true),
          ),
        ));
    await others;
    return refusals;
  }

  async #compare(
    index: number,
    ids: readonly string[],
    madeBy: readonly Reference[],
    now: ReadonlyMap<Cluster, Observation>,
  ): Promise<Pick<StepResult, keyof typeof NOTHING_COMPARED>> {
    const { rig, series } = this;
    const fresh = await freshFields(series, index, rig.hub);
    // A tool that has refused a step has missed its hooks, so the hook objects on its cluster may be older ones.
    const hooks = series.steps.flatMap((_, step) => manifestsAt(series, step).filter(isHook).map(idOf));
    const judgesOf = (id: string): Reference[] =>
      madeBy.filter((name) => !(this.#haveRefused.has(name) && hooks.includes(id)));
    const resultsOf = (id: string, on: (cluster: Cluster) => Fields): Results => ({
      id,
      troupe: on(rig.member),
      tools: new Map(judgesOf(id).map((name) => [name, on(rig.references[name])])),
      fresh: fresh.get(id),
    });
    const results = [
      ...ids.map((id) =>
        resultsOf(id, (each) => fieldsOf(now.get(each)?.objects.get(id), this.#before.get(each)?.objects.get(id))),
      ),
      resultsOf('Hooks', (each) =>
        fieldsOf({ apiVersion: '', kind: '', metadata: { name: '' }, runs: now.get(each)?.hookRuns.join(', ') }),
      ),
    ];
    const differences = results
      .flatMap((each) => [...differencesIn(each), ...(series.isStrict ? leftoversIn(each) : [])])
      .map((each) => ({ ...each, reason: reasonFor(each, { series, index, ids }) }));
    return {
      objects: ids.length,
      faults: differences.filter(({ reason }) => !reason),
      deliberate: differences.flatMap(({ reason, ...each }) => (reason ? [{ ...each, reason }] : [])),
      leftovers: series.isStrict ? [] : results.flatMap(leftoversIn),
    };
  }
}

/** A series ends early once Troupe has refused what another tool makes, since every later step would show that again. */
export async function runSeries(rig: Rig, series: Series): Promise<StepResult[]> {
  const [run, results] = [new Run(rig, series), [] as StepResult[]];
  for (const [index, step] of series.steps.entries()) {
    if (step.is === 'rollback' && results.slice(-2).some(({ refusals }) => 'troupe' in refusals)) break;
    const result = await run.step(index, results.at(-1));
    results.push(result);
    if (result.isStuck) break;
  }
  return results;
}
