import { appendFileSync } from 'node:fs';
import { describe, test } from 'vitest';
import * as o from '../support/objects.js';
import { condition, hub, IMAGES, kubectl, until } from './support.js';
const t0 = Date.now();
const sleep = (ms) => new Promise((r) => setTimeout(r, ms));
export function world(ns, spec) {
  const log = (m) => appendFileSync(`/tmp/up_${ns}.log`, `${((Date.now() - t0) / 1000).toFixed(0)} ${m}\n`);
  const sw = o.manifest('seaweed.seaweedfs.com/v1', 'Seaweed', `${ns}/s`, { spec: { image: IMAGES.seaweed, ...spec } });
  const disks = [0, 1, 2, 3, 4, 5, 6].map((n) =>
    o.manifest('v1', 'PersistentVolume', `${ns}-${n}`, {
      spec: {
        storageClassName: ns,
        capacity: { storage: '4Gi' },
        accessModes: ['ReadWriteOnce'],
        hostPath: { path: `/var/lib/disks/${ns}-${n}`, type: 'DirectoryOrCreate' },
      },
    }),
  );
  let last = {},
    on = true;
  const note = (k, v) => {
    if (last[k] !== v) log(`${k} ${v}`);
    last[k] = v;
  };
  const body = 'x'.repeat(50000);
  const tryIt = (url, init) =>
    fetch(url, { ...init, headers: { connection: 'close' }, signal: AbortSignal.timeout(4000) }).then(
      async (r) => (await r.text(), r.ok ? 'ok' : r.status),
      (e) => e.cause?.code ?? e.name,
    );
  const ready = (l) => condition(l, 'Ready');
  const w = {
    log,
    sw,
    async start() {
      await hub.put(o.namespace(ns), ...disks, sw);
      (async () => {
        while (on) {
          try {
            const r = ready(await hub.get(sw));
            note('READY', `${r?.reason}: ${r?.message}`);
            const { items } = await hub.request('GET', `/api/v1/namespaces/${ns}/pods`);
            note(
              'pods',
              items
                .map(
                  (p) =>
                    `${p.metadata.name.slice(2, 12)}/${p.metadata.uid.slice(0, 2)}${p.metadata.deletionTimestamp ? 'T' : condition(p, 'Ready')?.status === 'True' ? '+' : '-'}${p.status.containerStatuses?.[0].restartCount || ''}`,
                )
                .join(' '),
            );
          } catch {}
          await sleep(1000);
        }
      })();
      await w.until('Ready');
      const F = `http://s-filer.${ns}.svc:8888`;
      log('first write ' + (await tryIt(`${F}/f/a`, { method: 'PUT', body })));
      (async () => {
        while (on) {
          note('read', await tryIt(`${F}/f/a`));
          await sleep(300);
        }
      })();
      (async () => {
        while (on) {
          note('write', await tryIt(`${F}/f/b`, { method: 'PUT', body }));
          await sleep(700);
        }
      })();
      if (spec.s3)
        (async () => {
          while (on) {
            note('s3', await tryIt(`http://s-s3.${ns}.svc:8333/status`));
            await sleep(200);
          }
        })();
    },
    until: (reason, ms = 200000) =>
      hub
        .expect(
          sw,
          reason,
          (l) => ready(l)?.reason === reason && ready(l).observedGeneration === l.metadata.generation,
          ms,
        )
        .catch(async (e) => {
          await w.masters();
          for (const i of [0, 1, 2]) log(await kubectl(['-n', ns, 'logs', '--tail=25', `s-master-${i}`]).catch(String));
          throw e;
        }),
    async change(s, reason, ms) {
      log(`=== ${JSON.stringify(s)}`);
      await hub.patch(sw, { spec: s });
      await w.until(reason, ms);
      log(`=== reached ${reason}`);
    },
    async masters() {
      for (const i of [0, 1, 2])
        log(
          await fetch(`http://s-master-${i}.s-master-peer.${ns}.svc:9333/cluster/status`, {
            signal: AbortSignal.timeout(2000),
          }).then(
            (r) => r.text(),
            () => 'none',
          ),
        );
    },
    stop() {
      on = false;
    },
  };
  return w;
}
const claim = (ns) => ({ enabled: true, storageClassName: ns });
const vol = (ns, replicas) => ({ replicas, maxVolumeCounts: 20, requests: { storage: '1Gi' }, storageClassName: ns });
describe.concurrent('zz', () => {
  test('a', { timeout: 260000 }, async () => {
    const w = world('a', {
      master: { replicas: 3, volumeSizeLimitMB: 64, defaultReplication: '001' },
      volume: vol('a', 2),
      filer: { replicas: 1, persistence: claim('a') },
      s3: {},
    });
    await w.start();
    await w.change({ image: IMAGES.missing }, 'UpgradeStalled');
    await w.change({ image: IMAGES.seaweed }, 'Ready');
    await w.change({ image: IMAGES.busybox }, 'UpgradeStalled');
    await w.change({ image: IMAGES.seaweedNext }, 'Ready');
    // break master-0 alone, and then change the masters
    await kubectl(['-n', 'a', 'set', 'image', 'pod/s-master-0', 'master=busybox:no-such-tag']);
    await until('down', async () => /master 2.3/.test(condition(await hub.get(w.sw), 'Ready').message), 60000);
    await w.change({ master: { config: '# x' } }, 'Ready');
    await sleep(3000);
    w.stop();
  });
  test('b', { timeout: 260000 }, async () => {
    const w = world('b', {
      master: { replicas: 1, volumeSizeLimitMB: 64, persistence: claim('b') },
      volume: vol('b', 1),
      filer: { replicas: 1, persistence: claim('b') },
    });
    await w.start();
    await w.change({ image: IMAGES.missing }, 'UpgradeStalled');
    await w.change({ image: IMAGES.busybox }, 'UpgradeStalled');
    await w.change({ image: IMAGES.seaweed }, 'Ready');
    await w.change({ master: { replicas: 3 } }, 'Ready', 130000);
    await w.masters();
    await w.change({ master: { replicas: 1 } }, 'Ready', 130000);
    await w.masters();
    await w.change(
      { filer: { config: '[postgres]\nenabled = true\nhostname = "127.0.0.1"\nport = 1\npassword = "hunter2"' } },
      'UpgradeStalled',
    );
    await w.change({ filer: { config: null } }, 'Ready');
    await sleep(3000);
    w.stop();
  });
});
