import { describe, expect, test } from 'vitest';
import { NO_FLEET, withChanges } from '../../web/model/fleet.js';
import { matrixOf } from '../../web/model/matrix.js';
import { queryOf, whyNoneOf } from '../../web/model/search.js';

// Plain selectors are compared with the API server in integration/console-matrix.test.ts.

const LABELS = { web: {}, 'edge-1': { env: 'prod', gpu: '' }, 'edge-2': { env: 'dev' }, 'gpu-less': {}, 'dns-1': {} };
const fleet = withChanges(NO_FLEET, {
  clusters: { put: Object.entries(LABELS).map(([name, labels]) => ({ name, labels })), gone: [] },
  addons: { put: [{ name: 'web' }, { name: 'dns' }], gone: [] },
  installs: [],
});
const names = (of) => of.map(({ name }) => name).join(' ');
const EVERY = 'dns-1 edge-1 edge-2 gpu-less web';

describe("the fleet's search", () => {
  test.each([
    ['web', 'web', 'dns web'],
    ['addon:web', EVERY, 'web'],
    ['dns', EVERY, 'dns'],
    ['Cluster:DNS', 'dns-1', 'dns web'],
    ['gpu', 'edge-1', 'dns web'],
    ['cluster:gpu', 'gpu-less', 'dns web'],
    ['label:web', '', 'dns web'],
    ['edge !gpu', 'edge-2', 'dns web'],
    ['EDGE\u00a0env in ( prod , dev )\tdns env != dev', 'edge-1', 'dns'],
    ['edge,env', '', 'dns web'],
  ])('%j finds the clusters %j and the add-ons %j', (search, clusters, addons) => {
    const { rows, columns } = matrixOf(fleet, queryOf(search, fleet).terms);
    expect([names(rows.all), names(columns)]).toEqual([clusters, addons]);
  });

  test('offers the other meanings of a word, with the rest of the search as it is', () => {
    expect(queryOf('edge web env = prod', fleet).ambiguities).toEqual([
      { word: 'web', taken: 'cluster', others: [{ meaning: 'addon', search: 'edge addon:web env = prod' }] },
    ]);
  });

  test.each([
    ['env in (a, b', 'needs a closing parenthesis'],
    ['edge env notin', '“env notin” is not of the form'],
    ['env=prod,', 'A comma needs a requirement on each side'],
    ['env=prod*', '“prod*” is not a label’s value'],
    ['edge-*', '“edge-*” is neither a name nor a label’s key'],
    ["'env=prod'", "“'env” is not a label’s key"],
    ['addon:', '“addon:” needs one name'],
  ])('refuses %j, and says why', (search, why) => {
    expect(queryOf(search, fleet)).toEqual({ is: 'invalid', why: expect.stringContaining(why) });
  });

  test.each([
    ['ENV=prod', 'No cluster has the label “ENV”.'],
    ['env=', 'The values of “env” in this fleet are “dev”, “prod”.'],
    ['addon:mail', 'There is no add-on “mail”.'],
    ['core', 'No cluster has “core” in its name.'],
    ['env=dev gpu', 'Each part of the search finds clusters, but no cluster meets them all.'],
  ])('says why %j finds nothing', (search, why) => {
    const { terms } = queryOf(search, fleet);
    expect([matrixOf(fleet, terms).rows.all, whyNoneOf(terms, fleet)]).toEqual([[], why]);
  });
});
