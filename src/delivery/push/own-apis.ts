import { kindsDefinedBy } from '../../domain/crd.js';
import { waiting } from '../../domain/install/errors.js';
import { describe, groupKindOf, type Identity, identityOf, type Manifest } from '../../domain/manifest.js';
import { ApiError, KindUnavailable } from '../../kube/api.js';
import { groupOf } from '../../resources/kind.js';

/** The API group that the object serves, if it is an APIService. */
export const groupServedBy = (object: Identity): string | undefined =>
  groupKindOf(object) === 'APIService.apiregistration.k8s.io'
    ? object.name.slice(object.name.indexOf('.') + 1)
    : undefined;

/** Whether the object's CRD or APIService is among the manifests. */
export const isServedBy = (manifests: readonly Manifest[], object: Identity): boolean =>
  kindsDefinedBy(manifests).has(groupKindOf(object)) ||
  manifests.some((each) => groupServedBy(identityOf(each)) === groupOf(object.apiVersion));

/**
 * For `.catch` on a request about `object`, of which nothing may be known. That is waited for, unless its API goes along
 * with `leaving`: nothing would ever mend it, and without its APIService the garbage collector cannot reach the object.
 */
export function unlessApiLeaves(object: Identity, leaving: readonly Identity[]): (error: unknown) => 'unknown' {
  return (error) => {
    const isDown = error instanceof ApiError && (error.code === 403 || error.code >= 500);
    if (isDown && leaving.some((each) => groupServedBy(each) === groupOf(object.apiVersion))) return 'unknown';
    throw error instanceof KindUnavailable ? waiting(`${describe(object)} cannot be read: ${error.message}`) : error;
  };
}
