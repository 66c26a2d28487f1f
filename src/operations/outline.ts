import { describe, identityOf } from '../domain/manifest.js';
import { isSecret } from '../domain/removal/data.js';
import type { Rendered } from './contents.js';
import type { ObjectChange } from './effects.js';
import { joined } from './outcome.js';

const IMAGE = /(^|\.)(containers|initContainers)\[\d+\]\.image$/;

/** All that is shown to a reader who may not see the configs: which objects change, and the images of containers. */
export function outlineOf(changes: readonly ObjectChange[], renders: readonly Rendered[]): ObjectChange[] {
  // Kustomize puts a digest of a Secret's values into its name.
  const secrets = new Set(renders.flatMap(({ objects }) => objects.filter(isSecret).map(identityOf).map(describe)));
  return changes.map(({ is, object, remark, fields }) => {
    const images = fields.filter(({ path }) => IMAGE.test(path));
    const others = fields.length - images.length;
    return {
      is,
      object: secrets.has(object) ? 'a Secret' : object,
      remark: joined(remark, others > 0 && `${others} ${others === 1 ? 'field' : 'fields'} withheld`),
      fields: images,
    };
  });
}
