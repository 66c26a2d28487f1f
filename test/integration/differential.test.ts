import { afterAll, beforeAll, test } from 'vitest';
import { generated } from '../differential/generate/series.js';
import { faultsOf } from '../differential/report.js';
import { QUICK } from '../differential/reported/index.js';
import { startRig } from '../differential/rig.js';
import { runSeries } from '../differential/run.js';

/** This seed gives a template that is adopted from kubectl. */
const SEEDED = generated(7);

let rig;
beforeAll(async () => {
  rig = await startRig();
});
afterAll(() => rig?.close());

test.concurrent.for([...QUICK, { ...SEEDED, steps: SEEDED.steps.slice(0, 3) }])(
  'Troupe makes the changes of $name as Helm and kubectl do',
  async (series, { expect }) => {
    const results = await runSeries(rig, series);
    expect(faultsOf(series, results)).toEqual([]);
    // A step that no other tool makes would be compared with nothing.
    expect(results.map(({ madeBy }) => madeBy.length > 0)).toEqual(series.steps.map(() => true));
  },
);
