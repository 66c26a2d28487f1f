import { describe, expect, test } from 'vitest';
import { ValueSources } from '../../src/sources/helm/value-sources.js';
import { untilTestEnds } from '../support/relays.js';

const TEXT = 'city: Zürich\r\n';

/** Reads a file from where `kubectl create --from-file` puts one that is not UTF-8. */
function read(kind, bytes, key = 'values.yaml') {
  const metadata = {
    namespace: 'a',
    name: 'b',
    uid: 'u',
    resourceVersion: '1',
    labels: { 'troupe.dev/usable': 'true' },
  };
  const object = { metadata, [kind === 'Secret' ? 'data' : 'binaryData']: { 'values.yaml': bytes.toString('base64') } };
  const events = [{ is: 'listing' }, { is: 'put', object }, { is: 'listed', version: '1' }];
  const api = { within: () => api, watch: (_kind, _query, listener) => events.forEach(listener) };
  const [sources, ref] = [new ValueSources(api, untilTestEnds(), () => {}), { kind, namespace: 'a', name: 'b', key }];
  sources.follow([ref]);
  return sources.read(ref);
}

describe.each(['ConfigMap', 'Secret'])('a values file in a %s', (kind) => {
  test('may be UTF-16 with a byte order mark', () => {
    expect(read(kind, Buffer.from(`\uFEFF${TEXT}`, 'utf16le')).values).toEqual({ city: 'Zürich' });
  });

  test('in another encoding is refused for that, and is not said to be missing', () => {
    expect(() => read(kind, Buffer.from(TEXT, 'latin1'))).toThrow(
      `values.yaml in the ${kind} a/b cannot be used: it is not valid UTF-8: save it as UTF-8`,
    );
    expect(() => read(kind, Buffer.from(TEXT), 'other.yaml')).toThrow('has no key other.yaml');
  });
});
