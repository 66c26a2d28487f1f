import { isRunnable } from '../../domain/hooks.js';
import { idOfManifest, type Manifest } from '../../domain/manifest.js';
import { concurrently } from '../../kube/concurrently.js';
import { fits } from '../../resources/fields.js';
import { isDeleting, storedObject } from '../../resources/meta.js';
import { grouped } from '../../system/grouped.js';
import type { HookWatcher, Render, RenderRequest } from '../source.js';
import {
  baselineOf,
  byImportance,
  holdsFor,
  type HookField,
  hookFieldsOf,
  mayHaveCaBundle,
  mayHaveHookFields,
  type Sighting,
  withHookFields,
} from './hook-fields.js';
import { type ChartObject, isHook } from './output.js';
import type { ReleaseRecord } from './record.js';

/** Records what post hooks set on the objects of a release on a pushed cluster, and adds that to its render. */
class HookEffects implements HookWatcher {
  constructor(
    private readonly record: ReleaseRecord,
    private readonly request: RenderRequest,
    private readonly plain: Render,
  ) {}

  /** The render with the recorded fields, as the cluster has them now. */
  async current(hasJobs: boolean): Promise<Render> {
    if (this.record.progress?.event === 'delete') await this.record.noteEffects({ fields: [] });
    const ids = new Set(this.record.effects.fields.map(({ id }) => id));
    const objects = await this.#read((each) => ids.has(idOfManifest(each)) || (hasJobs && mayHaveCaBundle(each)));
    await this.record.noteEffects({ ...this.record.effects, fields: this.#fieldsIn(objects, undefined) });
    return this.#renderOver(objects);
  }

  async starting(): Promise<void> {
    if (this.record.effects.baseline) return;
    await this.record.noteEffects({
      ...this.record.effects,
      baseline: (await this.#read(() => true)).flatMap(baselineOf),
    });
  }

  async ended(): Promise<Render | undefined> {
    const { baseline } = this.record.effects;
    if (!baseline) return undefined;
    const objects = await this.#read(() => true);
    await this.record.noteEffects({ fields: this.#fieldsIn(objects, new Set(baseline)) });
    return this.#renderOver(objects);
  }

  /** Forgets the fields that have no place in this revision. */
  async applied(): Promise<void> {
    const [{ effects }, { revision }] = [this.record, this.request];
    const manifests = new Map(this.plain.objects.map((manifest) => [idOfManifest(manifest), manifest]));
    const holds = (field: HookField, manifest = manifests.get(field.id)): boolean =>
      manifest !== undefined && holdsFor({ revision, manifest }, field);
    await this.record.noteEffects({ ...effects, fields: effects.fields.filter((field) => holds(field)) });
  }

  #read(isWanted: (manifest: Manifest) => boolean): Promise<Sighting[]> {
    const { request, plain } = this;
    const manifests = plain.objects.filter(
      (each) => mayHaveHookFields(each) && !plain.applyOptions?.shared.has(idOfManifest(each)) && isWanted(each),
    );
    return concurrently(manifests, async (manifest) => {
      const live = await request.live(manifest);
      const isThere = fits(storedObject, live) && !isDeleting(live);
      return { revision: request.revision, manifest, live: isThere ? live : undefined };
    });
  }

  #fieldsIn(objects: readonly Sighting[], baseline: ReadonlySet<string> | undefined): HookField[] {
    const byId = grouped(this.record.effects.fields, ({ id }) => id);
    const mayBeWritten = baseline !== undefined || !this.request.isApplied;
    for (const object of objects) {
      const id = idOfManifest(object.manifest);
      byId.set(id, hookFieldsOf(object, byId.get(id) ?? [], { baseline, mayBeWritten }));
    }
    return byImportance([...byId.values()].flat());
  }

  /** A value that was read from an object may be applied only over that version of it. */
  #renderOver(read: readonly Sighting[]): Render {
    const { plain } = this;
    const { fields } = this.record.effects;
    const ids = new Set(fields.map(({ id }) => id));
    const versions = read
      .map(({ manifest, live }) => [idOfManifest(manifest), live?.metadata.resourceVersion] as const)
      .filter(([id]) => ids.has(id));
    const { applyOptions } = plain;
    return {
      ...plain,
      objects: withHookFields(this.request.revision, plain.objects, fields),
      ...(applyOptions && {
        applyOptions: { ...applyOptions, readVersions: new Map([...versions, ...applyOptions.readVersions]) },
      }),
    };
  }
}

/** The render with what hooks have set on its objects, so that a repair puts that back too and undoes none of it. */
export async function withHookEffects(
  { record, request }: { readonly record: ReleaseRecord; readonly request: RenderRequest },
  objects: readonly ChartObject[],
  plain: Render,
): Promise<Render> {
  const effects = new HookEffects(record, request, plain);
  const render = await effects.current(objects.some((object) => isHook(object) && isRunnable(object.manifest)));
  return { ...render, watcher: effects };
}
