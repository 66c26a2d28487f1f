import { DEPENDS_ON } from '../../resources/marks.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { InvalidField } from '../../resources/selectors.js';
import { dependenciesOf } from './spec.js';

/** The installs of each are watched, and looked up for every cluster. */
const MOST_DEPENDENCIES = 50;

type Lookup = (name: string) => Addon | undefined;

/** A chain of dependencies from one add-on to another, if there is one. */
function chainTo(target: string, from: Addon, lookup: Lookup, seen = new Set<string>()): string[] | undefined {
  for (const name of dependenciesOf(from)) {
    if (name === target) return [name];
    const next = seen.has(name) ? undefined : lookup(name);
    seen.add(name);
    const rest = next && chainTo(target, next, lookup, seen);
    if (rest) return [name, ...rest];
  }
  return undefined;
}

export function checkDependencies(addon: Addon, lookup: Lookup): void {
  const field = `annotation ${DEPENDS_ON}`;
  const { length } = dependenciesOf(addon);
  if (length > MOST_DEPENDENCIES) {
    throw new InvalidField(field, `it names ${length} add-ons, and the limit is ${MOST_DEPENDENCIES}`);
  }
  const unknown = dependenciesOf(addon).find((name) => !lookup(name));
  if (unknown !== undefined) throw new InvalidField(field, `the add-on ${JSON.stringify(unknown)} is unknown`);
  const cycle = chainTo(addon.metadata.name, addon, lookup);
  if (cycle) throw new InvalidField(field, `there is a cycle: ${[addon.metadata.name, ...cycle].join(' → ')}`);
}

/** The add-ons that must leave a cluster before this one. Those in a cycle with it would wait for ever. */
export function dependentsOf(addon: Addon, all: readonly Addon[], lookup: Lookup): string[] {
  const dependents = all
    .filter((other) => dependenciesOf(other).includes(addon.metadata.name))
    .map(({ metadata }) => metadata.name);
  return dependents.filter((name) => !chainTo(name, addon, lookup));
}
