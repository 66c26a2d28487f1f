import type { Environment } from '@marcbachmann/cel-js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import type { PlacementScore } from '../../resources/ocm/placement.js';
import { Compiler } from '../cel/compiler.js';
import type { Budget } from '../cel/cost.js';
import { fail } from '../cel/functions.js';
import type { Meter } from '../cel/meter.js';

export type ScoreLookup = (cluster: string, name: string) => PlacementScore | undefined;

type CelResult =
  | { readonly is: 'true' | 'false' | 'tooCostly' }
  /** An error selects nothing. */
  | { readonly is: 'error'; readonly message: string };

export interface Expression {
  readonly source: string;
  readonly field: string;
  /** Whether its result can change without the cluster changing. */
  readonly readsScores: boolean;
  readonly evaluate: (cluster: ManagedCluster, budget: Budget) => CelResult;
}

function declareCluster(cel: Environment, meter: Meter, scoreOf: ScoreLookup): void {
  cel.registerVariable('managedCluster', 'map');
  cel.registerFunction('map.scores(string): list', (cluster: ManagedCluster, resource: string) => {
    // A cached result is invalidated only by that cluster's own scores, so it must not depend on another's.
    if (cluster !== meter.variables.managedCluster) fail('only managedCluster has scores');
    // An empty list in its place would pass every test of the form `scores(…).all(…)`.
    const { status } = scoreOf(cluster.metadata.name, resource) ?? fail(`there is no AddOnPlacementScore ${resource}`);
    meter.budget.charge(10 * (status?.scores?.length ?? 0));
    return (status?.scores ?? []).map(({ name, value }) => ({ name, value: BigInt(value), quantity: String(value) }));
  });
}

/** Compiles one Placement's expressions. Throws `InvalidField` for one that cannot be used. */
export function compilerWith(scoreOf: ScoreLookup): (source: string, field: string) => Expression {
  // Most Placements have none.
  let compiler: Compiler | undefined;
  return (source, field) => {
    compiler ??= new Compiler((cel, meter) => declareCluster(cel, meter, scoreOf));
    const program = compiler.compile(source, 'bool', field);
    const evaluate: Expression['evaluate'] = (managedCluster, budget) => {
      const result = program.evaluate({ managedCluster }, budget);
      return result.is === 'value' ? { is: result.value ? 'true' : 'false' } : result;
    };
    return { source, field, readsScores: program.methods.has('scores'), evaluate };
  };
}
