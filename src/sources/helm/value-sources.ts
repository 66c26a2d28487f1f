import { RenderError } from '../../domain/manifest.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache } from '../../kube/cache.js';
import { type ConfigMap, ConfigMaps, Secrets } from '../../resources/core.js';
import { USABLE_LABEL } from '../../resources/marks.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import { NotYaml } from '../../resources/yaml.js';
import { childOf } from '../../system/signals.js';
import { type Layer, valuesIn } from './values.js';

export const isUsable = (secret: Stored): boolean => secret.metadata.labels?.[USABLE_LABEL] === 'true';

interface Named {
  readonly kind: string;
  readonly name: string;
}

export interface Place extends Named {
  readonly namespace: string;
  readonly key: string;
}

interface Watched {
  readonly cache: Cache<ConfigMap>;
  readonly ending: AbortController;
}

const idOf = ({ kind, name }: Named): string => `${kind} ${name}`;

function essenceOf(object: ConfigMap, kind: string): ConfigMap {
  const { name, namespace, uid, resourceVersion, labels } = object.metadata;
  const data = kind === 'Secret' && !isUsable(object) ? undefined : object.data;
  return { metadata: { name, namespace, uid, resourceVersion, labels }, data };
}

/** The ConfigMaps and Secrets that hold values. One watch for each name covers the namespaces of all clusters. */
export class ValueSources {
  readonly #watched = new Map<string, Watched>();

  constructor(
    private readonly api: KubeApi,
    private readonly signal: AbortSignal,
    private readonly onChange: () => void,
  ) {}

  /** Whether each watch has either listed or failed. */
  get areHeard(): boolean {
    return [...this.#watched.values()].every(({ cache }) => cache.synced || cache.problem !== undefined);
  }

  /** From now on it watches these, and no others. */
  follow(sources: readonly Named[]): void {
    const wanted = new Map(sources.map((source) => [idOf(source), source]));
    for (const [id, { ending }] of this.#watched) {
      if (wanted.has(id)) continue;
      ending.abort();
      this.#watched.delete(id);
    }
    for (const [id, source] of wanted) if (!this.#watched.has(id)) this.#watched.set(id, this.#watch(source));
  }

  /** Changes whenever `read` would. Throws `RenderError` if it is not known whether the object is there. */
  stampOf(place: Place): string | undefined {
    return this.#objectAt(place)?.metadata.resourceVersion;
  }

  /** Nothing comes back if there is no such object. Throws `RenderError`. */
  read(place: Place): Layer | undefined {
    const object = this.#objectAt(place);
    if (!object) return undefined;
    const [what, secret] = [`the ${place.kind} ${keyOf(place)}`, place.kind === 'Secret'];
    if (secret && !isUsable(object)) throw new RenderError(`${what} is not labelled ${USABLE_LABEL}=true`);
    const text = object.data && Object.hasOwn(object.data, place.key) ? object.data[place.key] : undefined;
    if (text === undefined) throw new RenderError(`${what} has no key ${place.key}`);
    try {
      return { values: valuesIn(secret ? Buffer.from(text, 'base64').toString() : text), secret };
    } catch (error) {
      if (error instanceof NotYaml) throw new RenderError(`${place.key} in ${what} cannot be used: ${error.message}`);
      throw error;
    }
  }

  #objectAt(place: Place): ConfigMap | undefined {
    const cache = this.#watched.get(idOf(place))?.cache;
    if (cache?.synced) return cache.get(place);
    throw new RenderError(
      `the ${place.kind}s named ${place.name} cannot be read: ${cache?.problem ?? 'not yet listed'}`,
    );
  }

  #watch({ kind, name }: Named): Watched {
    const ending = childOf(this.signal);
    const cache = Cache.watch(this.api.within({ signal: ending.signal }), {
      kind: kind === 'Secret' ? Secrets : ConfigMaps,
      query: { fieldSelector: `metadata.name=${name}` },
      project: (object) => essenceOf(object, kind),
      onState: this.onChange,
    });
    cache.subscribe(this.onChange, ending.signal);
    return { cache, ending };
  }
}
