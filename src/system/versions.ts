/** Orders decimal versions of any length, such as the resource versions of Kubernetes. */
export function compareVersions(a: string, b: string): number {
  return a.length - b.length || (a < b ? -1 : Number(a > b));
}
