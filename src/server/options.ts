import { hostname } from 'node:os';
import type { Logger } from 'pino';
import { createLogger } from '../adapters/telemetry/logger.js';
import { isDnsLabel } from '../resources/marks.js';
import type { Module, ServerConfig } from './config.js';
import { TOKENS } from './tokens.js';

/** A configuration that has been checked, with its defaults filled in. */
export interface Options extends Omit<ServerConfig, keyof Module | 'modules'> {
  readonly namespace: string;
  readonly replicaId: string;
  readonly log: Logger;
  readonly concurrency: number;
  readonly enableControllers: boolean;
  readonly startWithinMs: number;
  readonly modules: readonly Module[];
  /** What the Leases are named after. */
  readonly leases: readonly string[];
}

function assertLabel(field: string, value: unknown): void {
  if (typeof value === 'string' && isDnsLabel(value)) return;
  throw new Error(
    `${field} must be up to 63 lower-case letters, digits and inner hyphens, not ${JSON.stringify(value)}`,
  );
}

export function assertDistinct(what: string, names: readonly string[]): void {
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) throw new Error(`there is more than one ${what} named ${repeated}`);
}

export function optionsOf(config: ServerConfig): Options {
  const { namespace = 'troupe-system', replicaId = hostname(), concurrency = 5, startWithinMs = 60_000 } = config;
  const named = config.modules ?? {};
  const modules = [config, ...Object.values(named), ...(config.enableApi ? [TOKENS] : [])];
  assertLabel('name', config.name);
  assertLabel('namespace', namespace);
  for (const key of Object.keys(named)) assertLabel("a module's key", key);
  if (!(concurrency >= 1) || !(Number.isInteger(concurrency) || concurrency === Infinity)) {
    throw new Error(`concurrency must be a whole number from 1 up, not ${concurrency}`);
  }
  if (!/^(\/[\w.~-]+)*\/?$/.test(config.apiPrefix ?? '')) {
    throw new Error(`apiPrefix must be a path such as /troupe, not ${JSON.stringify(config.apiPrefix)}`);
  }
  if (!(startWithinMs > 0)) throw new Error(`startWithinMs must be above 0, not ${startWithinMs}`);
  assertDistinct(
    'schema',
    modules.flatMap(({ schemas = [] }) => schemas.map(({ plural }) => plural)),
  );
  assertDistinct(
    'controller',
    modules.flatMap(({ controllers = {} }) => Object.keys(controllers)),
  );
  assertDistinct('singleton', ['crds', 'queues', ...modules.flatMap(({ singletons = {} }) => Object.keys(singletons))]);
  return {
    ...config,
    ...{ namespace, replicaId, concurrency, startWithinMs, modules },
    log: config.log ?? createLogger('info', replicaId),
    enableControllers: config.enableControllers ?? true,
    leases: Object.keys(named).length > 0 ? Object.keys(named) : ['controllers'],
  };
}
