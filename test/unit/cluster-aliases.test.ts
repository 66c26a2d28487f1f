import { describe, expect, test } from 'vitest';
import { recordChanges } from '../../src/domain/cluster/registration.js';
import { ApiError } from '../../src/kube/api.js';
import { aliasesOf, findAliases, identityOf } from '../../src/operations/cluster-aliases.js';
import { checkHub } from '../../src/operations/doctor.js';

const UID = 'troupe.dev/kube-system-uid';
const cluster = (name, id, server) => ({ name, id, server });
const pushed = (name, id, url) => ({
  metadata: { name, annotations: { 'troupe.dev/delivery': 'push', [UID]: id } },
  spec: { managedClusterClientConfigs: url && [{ url }] },
});

describe('finding aliases', () => {
  test('the id decides, whatever the URLs are', () => {
    const clusters = [cluster('a', '1', 'https://x'), cluster('b', '2', 'https://x'), cluster('c', '1', 'https://y')];
    expect(findAliases(clusters)).toEqual([['a', 'c']]);
  });

  test('the URL stands in for an id that is not known', () => {
    const known = [cluster('a', '1', 'https://x'), cluster('b', '1', 'https://y')];
    const unknown = ['y', 'z', 'z'].map((host, i) => cluster(`old-${i}`, undefined, `https://${host}`));
    expect(findAliases([...known, ...unknown])).toEqual([
      ['a', 'b', 'old-0'],
      ['old-1', 'old-2'],
    ]);
  });

  test('clusters of which nothing is known are not aliases', () => {
    expect(findAliases([pushed('a'), pushed('b'), pushed('c', ''), pushed('d', '')].map(identityOf))).toEqual([]);
  });

  test("a cluster with OCM's agent is known by its id claim, and never by its URL", () => {
    const withAgent = (name, clusterClaims) => ({
      metadata: { name },
      spec: { managedClusterClientConfigs: [{ url: 'https://kubernetes.default.svc' }] },
      status: { clusterClaims },
    });
    const clusters = [
      pushed('a', '1'),
      withAgent('b', [{ name: 'id.k8s.io', value: '1' }]),
      withAgent('c'),
      withAgent('d'),
    ];
    expect(findAliases(clusters.map(identityOf))).toEqual([['a', 'b']]);
  });

  test('a name that is added again is no alias of itself, nor of the server that it had', () => {
    const registered = [cluster('a', '1'), cluster('b', '1'), cluster('c', '2')];
    expect(aliasesOf(cluster('a', '2'), registered)).toEqual(['c']);
    expect(aliasesOf(cluster('c', '2'), registered)).toEqual([]);
  });
});

describe("recording a cluster's id", () => {
  const up = { is: 'up', id: '1', server: 'https://x', version: 'v1' };
  const changesTo = (live, changes) =>
    recordChanges(live, { labels: {}, health: up, accepted: true, ...changes }, new Date());
  const recordedWith = (id) => {
    const { metadata, spec } = changesTo(undefined);
    return { metadata: { ...metadata, annotations: { ...metadata.annotations, [UID]: id } }, spec };
  };

  test('a new cluster has it from the start', () => {
    expect(changesTo(undefined).metadata.annotations[UID]).toBe('1');
    expect(changesTo(recordedWith('1'))).toBeUndefined();
  });

  test('an upgrade writes nothing, and the next change brings it along', () => {
    expect(changesTo(recordedWith(undefined))).toBeUndefined();
    expect(changesTo(recordedWith(undefined), { labels: { env: 'prod' } }).metadata.annotations[UID]).toBe('1');
  });

  test.each(['', 'stale'])('"%s" is corrected at once', (id) => {
    expect(changesTo(recordedWith(id)).metadata.annotations).toEqual({ [UID]: '1' });
  });

  test('an outage leaves it as it is', () => {
    const health = { is: 'down', fault: { reason: 'Unreachable', message: '' } };
    expect(changesTo(recordedWith('1'), { health }).metadata.annotations).toBeUndefined();
  });
});

describe("the doctor's check", () => {
  async function checkWith(list) {
    const api = { list: async ({ kind }) => (kind === 'ManagedCluster' ? list() : []) };
    return (await checkHub(api, { namespace: 'own', controllers: [] })).find(({ check }) => check === 'Twins');
  }

  test('it passes distinct clusters, and leaves out one that is being forgotten', async () => {
    const leaving = pushed('c', '1');
    leaving.metadata.annotations['troupe.dev/forgotten'] = 'true';
    expect((await checkWith(() => [pushed('a', '1'), pushed('b', '2'), leaving])).result).toBe('ok');
  });

  test('it does not pass clusters that it cannot compare, and says how to get their ids', async () => {
    expect(await checkWith(() => [pushed('a', '1'), pushed('old', undefined, 'https://x')])).toMatchObject({
      result: 'skipped',
      detail: expect.stringMatching(/of old is not known.*kubectl annotate/),
    });
  });

  test('it only warns a user who may not list clusters', async () => {
    expect((await checkWith(() => Promise.reject(new ApiError(403, 'forbidden')))).result).toBe('warning');
  });

  test('its warning stays short for 10,000 clusters', async () => {
    const fleet = Array.from({ length: 10_000 }, (_, i) => pushed(`c${i}`, `id-${i % 100}`));
    const { result, detail } = await checkWith(() => fleet);
    expect([result, detail]).toEqual(['warning', expect.stringMatching(/\(c0, c100, .* and 95 more\).* and 97 more/)]);
    expect(detail.length).toBeLessThan(400);
  });
});
