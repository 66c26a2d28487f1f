/** Computes each result once, and caches it for as long as its argument lives. Neither may be changed afterwards. */
export function memoized<K extends object, V>(compute: (object: K) => V): (object: K) => V {
  const answers = new WeakMap<K, V>();
  return (object) => {
    if (!answers.has(object)) answers.set(object, compute(object));
    return answers.get(object) as V;
  };
}
