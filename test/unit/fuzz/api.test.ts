import fc from 'fast-check';
import { expect } from 'vitest';
import { HEADER_BYTES } from '../../../src/adapters/http/listener.js';
import { addressOf, clientOf } from '../../../src/api/address.js';
import { HttpError } from '../../../src/api/errors.js';
import { decode, formatOf } from '../../../src/api/formats.js';
import { bearerOf, lifetimeOf, liftProtocolToken } from '../../../src/api/identity/bearer.js';
import { tokenLimitsFor } from '../../../src/api/identity/token-limits.js';
import { checkToken } from '../../../src/api/identity/tokens.js';
import { asCaller, forCaller, targetOf } from '../../../src/api/proxy/rules.js';
import { Catalog } from '../../../src/api/rest/catalog.js';
import { pick, shapeOf } from '../../../src/api/rest/fields.js';
import { pageOf } from '../../../src/api/rest/paging.js';
import { encodeMarker, listQueryOf } from '../../../src/api/rest/query.js';
import { refIn } from '../../../src/api/rest/resource.js';
import { convert } from '../../../src/api/yaml.js';
import { ApiError } from '../../../src/kube/api.js';
import { Charts } from '../../../src/resources/chart.js';
import { exceededLimit } from '../../../src/resources/json-limits.js';
import { InvalidField } from '../../../src/resources/selectors.js';
import { fuzz, textsOf, unlessRefused } from '../../support/fuzz.js';

const FEW = { numRuns: 40 };
const words = (text) => text.split(' ');
/** What fits in a request's URL and headers. */
const headsOf = (fragments) => textsOf(fragments, { longest: HEADER_BYTES });
const base64 = (text) => Buffer.from(text).toString('base64url');
const charts = new Catalog([Charts]).named('charts');

const membersOf = (value) => (typeof value === 'object' && value !== null ? Object.values(value) : undefined);
function measure(value) {
  const members = membersOf(value)?.map(measure);
  return {
    values: 1 + (members ?? []).reduce((sum, { values }) => sum + values, 0),
    depth: members ? 1 + Math.max(0, ...members.map(({ depth }) => depth)) : 0,
    entries: Math.max(members?.length ?? 0, ...(members ?? []).map(({ entries }) => entries)),
  };
}

fuzz('api: JSON text is measured as its parsed value is', fc.tuple(fc.jsonValue(), fc.nat(2)), ([value, indent]) => {
  const [text, exact] = [JSON.stringify(value, undefined, indent), measure(value)];
  expect(exceededLimit(text, exact)).toBeUndefined();
  for (const limit of exact.values > 1 ? Object.keys(exact) : []) {
    expect(exceededLimit(text, { ...exact, [limit]: exact[limit] - 1 })).toBe(limit);
  }
});

fuzz(
  'api: a JSON body is parsed or refused',
  textsOf(words('[ ] { } , : " \\ "a": {} 0 1e999 "__proto__": null')),
  async (text) => {
    const value = await unlessRefused(HttpError, () => decode(Buffer.from(text), 'application/json', 32 * 1024));
    if (value !== undefined) expect(measure(value).depth).toBeLessThanOrEqual(100);
  },
);

const YAML = [
  'a: ',
  'b: ',
  '- ',
  '\n',
  '  ',
  '? ',
  '<<: ',
  '&a ',
  '&b ',
  '*a ',
  '*b,',
  '---\n',
  '|\n',
  '!!set ',
  '!!omap ',
];
fuzz(
  'api: a YAML body becomes JSON of a bounded size, or is refused',
  textsOf([...YAML, ...words('[ ] { } , " # [] .inf'), 'a: &a []\nb: &b [', '%YAML 1.1\n---\n'], { longest: 8192 }),
  (text) => {
    const result = convert({ to: 'json', text, limits: { bytes: 65_536, values: 65_536 } });
    if (result.is === 'done') expect(JSON.stringify(JSON.parse(result.text)).length).toBeLessThan(2 * 65_536);
    else expect(result.problem).not.toMatch(/call stack|undefined|is not a function/);
  },
  FEW,
);

const ambiguous = textsOf(words('0 1 8 e x o . _ - + : no y ~ << .inf'), { longest: 6 });
fuzz(
  'api: a YAML reply reads back as the value that it was made from',
  fc.oneof(fc.jsonValue({ maxDepth: 3 }), ambiguous),
  (value) => {
    const json = JSON.stringify({ value });
    const { text } = convert({ to: 'yaml', text: json });
    expect(convert({ to: 'json', text, limits: { bytes: 2 ** 20, values: 2 ** 20 } }).text).toBe(json);
  },
);

fuzz(
  'api: a content type is JSON, YAML or refused',
  headsOf([...words('application/ text/ x- a. + json yaml ;'), ' ']),
  async (type) => {
    expect(['json', 'yaml', undefined]).toContain(await unlessRefused(HttpError, () => formatOf(type)));
  },
);

const items = Array.from({ length: 200 }, (_, i) => ({
  id: `c${i}`,
  metadata: { name: `c${i}`, labels: { a: 'b' } },
  spec: { values: { a: [{ a: i % 2 ? i : 'text' }] } },
}));
async function expectPageOrRefusal(parameters) {
  const query = await unlessRefused(HttpError, () => listQueryOf(shapeOf(charts), parameters));
  if (!query) return;
  const page = await pageOf(() => [{ items, isLast: true }], query);
  expect(pick(page.items, query.fields ?? [[]]).length).toBeLessThanOrEqual(query.limit);
}

const FIELD = words(
  'spec.values. a. a id name labels. conditions. metadata. __proto__ constructor . _in _ne _null , %',
);
const parameter = fc.oneof(
  fc.tuple(fc.constantFrom('sort', 'fields', 'limit', 'order'), headsOf([...FIELD, 'id,', '1', '-', 'desc'])),
  fc.tuple(
    fc.constantFrom('sort', 'fields'),
    headsOf(['a.', 'a,spec.values.']).map((rest) => `spec.values.${rest}`),
  ),
  fc.tuple(headsOf(FIELD), fc.constantFrom('', 'b', '1', 'true')),
  fc.tuple(
    headsOf(['a.', 'a']).map((rest) => `spec.values.${rest}`),
    fc.constant('1'),
  ),
);
fuzz('api: a query gives a page or is refused', fc.array(parameter, { maxLength: 3 }), (pairs) =>
  expectPageOrRefusal(new URLSearchParams(pairs)),
);

const anyMarker = fc.record(
  {
    version: fc.constant(1),
    sorting: fc.constant('id asc'),
    id: fc.string(),
    value: fc.jsonValue(),
    total: fc.double(),
  },
  { requiredKeys: ['version', 'sorting', 'id'] },
);
fuzz(
  'api: a marker gives a page or is refused',
  fc.oneof(anyMarker.map(encodeMarker), headsOf(words('{ } [ "version":1, "id": "a"')).map(base64)),
  (marker) => expectPageOrRefusal(new URLSearchParams({ marker })),
);

fuzz('api: an id never leads out of its collection', headsOf(words('a : . .. / % ? -')), async (id) => {
  const ref = await unlessRefused(HttpError, () => refIn({ kind: 'Widget', namespaced: true }, id));
  if (ref) expect(`${ref.namespace}/${ref.name}`).toMatch(/^[a-z0-9][a-z0-9-]*\/[a-z0-9][a-z0-9.-]*$/);
});

const CARRIER = 'base64url.bearer.authorization.k8s.io.';
const credentials = headsOf(['Bearer ', ' ', ',', '\r\n', CARRIER, 'Z29vZA', 'trp_', '0123456789abcdef', '_', '.']);
fuzz(
  'api: a bearer token is printable, and leaves the subprotocols',
  fc.tuple(fc.option(credentials, { nil: undefined, freq: 2 }), credentials),
  async ([authorization, protocols]) => {
    const headers = { authorization, 'sec-websocket-protocol': protocols };
    liftProtocolToken({ headers });
    const offered = headers['sec-websocket-protocol']?.split(',') ?? [];
    expect(offered.filter((each) => each.trim().startsWith(CARRIER))).toEqual([]);
    const token = await unlessRefused(HttpError, () => bearerOf({ headers }));
    if (token === undefined) return;
    expect(token).toMatch(/^[!-~]+$/);
    expect(await checkToken({ get: async () => undefined }, token)).toBeUndefined();
  },
);

const claims = fc.record(
  { exp: fc.oneof(fc.double(), fc.jsonValue()), 'kubernetes.io': fc.jsonValue() },
  { requiredKeys: [] },
);
fuzz(
  "api: a token's expiry is a date or unknown",
  fc.oneof(
    claims.map((each) => `a.${base64(JSON.stringify(each))}.b`),
    credentials,
  ),
  (token) => expect(new Date(lifetimeOf(token).expiresAt ?? 0).toISOString()).toMatch(/^\d{4}-/),
);

fuzz(
  'api: no ttl gives a token more life than its maker has',
  textsOf(words('1 9 0 . - e d h m s ms')),
  async (ttl) => {
    const make = () => unlessRefused(HttpError, () => tokenLimitsFor({ expiresAt: 3_600_000 }, { ttl }, 0));
    const limits = await unlessRefused(InvalidField, make);
    if (limits) expect(Date.parse(limits.expiresAt)).toBeLessThanOrEqual(3_600_000);
  },
);

const hosts = headsOf([...words('a 1 . : :: [ ] , / /a @ - 99999 https'), ' ']);
fuzz('api: forwarding headers always give a URL', fc.tuple(hosts, hosts, hosts), ([host, forwarded, prefix]) => {
  const headers = { host, 'x-forwarded-host': forwarded, 'x-forwarded-prefix': prefix, 'x-forwarded-proto': host };
  expect(URL.canParse(addressOf({ url: '/v1', headers, socket: {} }, {}).base)).toBe(true);
  expect(clientOf(host)).toBeTypeOf('string');
});

const paths = headsOf([...words('/ \\ . .. %2e %2E %25 25 2e %2f %5c % ; # ? api'), '\t']);
fuzz("api: a proxied path stays below its member's", paths, async (rest) => {
  // Node's server and client both refuse other characters in a path.
  const { path } = targetOf(`/k8s/clusters/east/${rest.replace(/[^!-~]/g, '')}`);
  const request = { method: 'GET', path, headers: {} };
  if (!(await unlessRefused(ApiError, () => asCaller(request, { user: 'ann', groups: [] })))) return;
  expect(new URL(`http://gateway/east${path}`).pathname).toMatch(/^\/east\//);
});

fuzz("api: a member's redirect stays inside its cluster", paths, (rest) => {
  const { location = [] } = forCaller({ location: [`/${rest}`] }, '/k8s/clusters/east', {});
  for (const to of location) {
    expect(new URL(to, 'https://troupe').href).toMatch(/^https:\/\/troupe\/k8s\/clusters\/east\//);
  }
});

fuzz('api: no token reaches a member among the subprotocols', credentials, (protocols) => {
  const request = { method: 'GET', path: '/', headers: { 'sec-websocket-protocol': [protocols] } };
  const [passed = ''] = asCaller(request, { user: 'ann', groups: [] }).headers['sec-websocket-protocol'] ?? [];
  expect(passed.split(',').filter((each) => each.trim().startsWith(CARRIER))).toEqual([]);
});
