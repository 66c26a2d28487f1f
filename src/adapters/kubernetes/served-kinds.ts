import { ApiError, hasCode, ignoring, KindUnavailable, type Scope, type SoughtKind } from '../../kube/api.js';
import { definitionOf } from '../../domain/crd.js';
import { Crds } from '../../resources/core.js';
import { apiVersionOf, groupOf, type KindName, resourceNameOf } from '../../resources/kind.js';
import { type ApiName, discoverGroups, discoverResources, discoverVersions, type Resource } from './discovery.js';
import { objectPath } from './paths.js';
import { eachListed, parseObject } from './reading.js';
import type { Requester } from './requester.js';

/** Aggregated APIs that compute their answers and store nothing, so that nothing is unknown while they are down. */
const STORES_NOTHING = /^((custom\.|external\.)?metrics\.k8s\.io|packages\.operators\.coreos\.com)$/;

/** Where one server serves each kind. An answer is remembered until a request that rests on it fails. */
export class ServedKinds {
  /** By API version. */
  readonly #known = new Map<string, readonly KindName[]>();

  constructor(private readonly requester: Requester) {}

  async at(scope: Scope, apiVersion: string, name: string): Promise<KindName | undefined> {
    const known = this.#known.get(apiVersion)?.find(({ kind }) => kind === name);
    return known ?? (await this.allAt(scope, apiVersion)).find(({ kind }) => kind === name);
  }

  async allAt(scope: Scope, apiVersion: string): Promise<KindName[]> {
    const api = { group: groupOf(apiVersion), version: apiVersion.slice(apiVersion.indexOf('/') + 1) };
    return (await this.#ask(scope, api)).map(({ kind }) => kind);
  }

  async atAnyVersion(scope: Scope, sought: SoughtKind): Promise<KindName | undefined> {
    const { apiVersion, kind: name } = sought;
    const group = groupOf(apiVersion);
    let unavailable: KindUnavailable | undefined;
    const at = (version: string): Promise<KindName | undefined> =>
      this.at(scope, version, name).catch((error: unknown) => {
        if (!(error instanceof KindUnavailable)) throw error;
        unavailable ??= error;
        return undefined;
      });
    const named = await at(apiVersion);
    if (named) return named;
    const versions = (await discoverVersions(this.requester, scope, group)).map((version) =>
      apiVersionOf({ group, version }),
    );
    for (const other of versions.filter((each) => each !== apiVersion)) {
      const kind = await at(other);
      if (kind) return kind;
    }
    if (unavailable) throw unavailable;
    // Discovery has the last word for one who may not read CRDs.
    const crd = await this.#crdOf(scope, sought).catch(ignoring(403));
    if (crd) throw new KindUnavailable(`the CRD ${crd} serves no version`);
    return undefined;
  }

  async deletable(scope: Scope): Promise<KindName[]> {
    // A group's preferred version need not have all of its kinds.
    const kinds = new Map<string, KindName>();
    for (const { resources, ...api } of await discoverGroups(this.requester, scope)) {
      if (STORES_NOTHING.test(api.group)) continue;
      // The aggregated reply lags behind an APIService that has recovered or has been deleted.
      for (const { kind, verbs } of resources ?? (await this.#ask(scope, api))) {
        const isWanted = verbs.includes('list') && verbs.includes('delete');
        if (isWanted && !kinds.has(resourceNameOf(kind))) kinds.set(resourceNameOf(kind), kind);
      }
    }
    return [...kinds.values()];
  }

  forget(kind: KindName): void {
    this.#known.delete(apiVersionOf(kind));
  }

  /** Throws what a failed request for the kind comes to. A 404 stays one only if the object or the whole kind is gone. */
  async explain(scope: Scope, kind: KindName, error: unknown): Promise<never> {
    const isAboutObject =
      hasCode(error, 400, 409, 422) || (hasCode(error, 404) && error instanceof ApiError && error.namesObject);
    if (isAboutObject) throw error;
    this.forget(kind);
    if (!hasCode(error, 404)) throw error;
    const now = await this.atAnyVersion(scope, { ...kind, apiVersion: apiVersionOf(kind) });
    if (!now) throw error;
    const instead = now.version === kind.version ? '' : `, but at ${now.version}`;
    throw new KindUnavailable(`${resourceNameOf(kind)} is not served at ${kind.version}${instead}`);
  }

  async #ask(scope: Scope, api: ApiName): Promise<Resource[]> {
    const apiVersion = apiVersionOf(api);
    const resources = await discoverResources(this.requester, scope, api).catch((error: unknown) => {
      if (!(error instanceof ApiError) || (error.code !== 403 && error.code < 500)) throw error;
      throw new KindUnavailable(`the API ${apiVersion} does not answer: ${error.message}`);
    });
    if (resources.length === 0) this.#known.delete(apiVersion);
    else {
      this.#known.set(
        apiVersion,
        resources.map(({ kind }) => kind),
      );
    }
    return resources;
  }

  /** A CRD keeps its objects while it serves no version, and discovery does not show it. */
  async #crdOf(scope: Scope, { apiVersion, kind, plural }: SoughtKind): Promise<string | undefined> {
    const { requester } = this;
    const group = groupOf(apiVersion);
    // A CRD's group has a dot.
    if (!group.includes('.')) return undefined;
    const names = plural ? [`${plural}.${group}`] : [];
    if (!plural) {
      await eachListed({ requester, scope, kind: Crds, query: {} }, (raw) => {
        const { name } = parseObject(Crds, raw).metadata;
        if (name.slice(name.indexOf('.') + 1) === group) names.push(name);
      });
    }
    for (const name of names) {
      const crd = await requester.json({ method: 'GET', path: objectPath(Crds, { name }) }, scope).catch(ignoring(404));
      if (definitionOf(crd)?.names.kind === kind) return name;
    }
    return undefined;
  }
}
