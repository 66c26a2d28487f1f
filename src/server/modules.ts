import type { Module, ServerConfig } from './config.js';
import { TOKENS } from './tokens.js';

export function assertDistinct(what: string, names: readonly string[]): void {
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) throw new Error(`there is more than one ${what} named ${repeated}`);
}

/** In the order in which a start uses them. Throws if two declare the same name. */
export function modulesOf(config: ServerConfig): Module[] {
  const modules = [config, ...Object.values(config.modules ?? {}), ...(config.enableApi ? [TOKENS] : [])];
  const plurals = modules.flatMap(({ schemas = [] }) => schemas.map(({ plural }) => plural));
  const namesOf = (field: 'controllers' | 'singletons'): string[] =>
    modules.flatMap((each) => Object.keys(each[field] ?? {}));
  assertDistinct('schema', plurals);
  assertDistinct('controller', namesOf('controllers'));
  assertDistinct('singleton', ['crds', 'queues', ...namesOf('singletons')]);
  return modules;
}
