/** Works each answer out once, and keeps it for as long as its object lives. Neither may be changed afterwards. */
export function remembered<K extends object, V>(compute: (object: K) => V): (object: K) => V {
  const answers = new WeakMap<K, V>();
  return (object) => {
    if (!answers.has(object)) answers.set(object, compute(object));
    return answers.get(object) as V;
  };
}
