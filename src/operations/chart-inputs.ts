import { configsNamedBy } from '../domain/addon/references.js';
import { ignoring, type KubeApi, type Query, type WatchEvent } from '../kube/api.js';
import { type Chart, Charts } from '../resources/chart.js';
import { ConfigMaps, Secrets } from '../resources/core.js';
import type { Kind, KindName } from '../resources/kind.js';
import { keyOf, type Ref, type Stored } from '../resources/meta.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import { isFetched } from './chart-facts.js';

/** The kinds that charts are made from. */
export const CHART_INPUTS: readonly Kind[] = [Charts, ConfigMaps, Secrets];

/** Objects of those kinds from a user's files, which the hub does not have yet. */
export class ChartInputs {
  readonly #objects = new Map<string, Map<string, Stored>>();

  put({ kind }: KindName, object: Stored): void {
    this.#objects.set(kind, this.#of(kind).set(keyOf(object.metadata), object));
  }

  /** Whether any of them goes into the add-on's charts. */
  async bearOn(hub: KubeApi, addon: Addon, installs: readonly Install[]): Promise<boolean> {
    if (this.#objects.size === 0) return false;
    const isGiven = ({ kind, name }: { kind: string; name: string }): boolean =>
      [...this.#of(kind).values()].some(({ metadata }) => metadata.name === name);
    for (const name of new Set(
      configsNamedBy(addon, installs)
        .filter(isFetched)
        .map((chart) => chart.name),
    )) {
      if (isGiven({ kind: Charts.kind, name })) return true;
      const chart: Chart | undefined = await hub.get(Charts, { name }).catch(ignoring(403));
      if (chart?.spec.valuesFrom?.some(isGiven)) return true;
    }
    return false;
  }

  /** The hub as it would read with them on it. */
  over(hub: KubeApi): KubeApi {
    const reads: Pick<KubeApi, 'within' | 'get' | 'watch'> = {
      within: (scope) => this.over(hub.within(scope)),
      get: async <T extends Stored>(kind: Kind<T>, ref: Ref) =>
        (this.#of(kind.kind).get(keyOf(ref)) as T | undefined) ?? hub.get(kind, ref),
      watch: <T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void) => {
        const given = this.#of(kind.kind) as Map<string, T>;
        hub.watch(kind, query, (event) => {
          if (event.is === 'listed') for (const object of given.values()) listener({ is: 'put', object });
          if (!('object' in event) || !given.has(keyOf(event.object.metadata))) listener(event);
        });
      },
    };
    // The library of charts does nothing else with the hub.
    return reads as KubeApi;
  }

  #of(kind: string): Map<string, Stored> {
    return this.#objects.get(kind) ?? new Map<string, Stored>();
  }
}
