import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { FAULTS } from '../../chaos/faults.js';
import { formatReport } from '../../chaos/report.js';
import { REPLICAS, Rig } from '../../chaos/rig.js';
import { runChaos } from '../../chaos/run.js';
import { Workload } from '../../chaos/workload.js';
import { Lab } from '../../src/cli/dev/lab.js';
import { locatePrograms } from '../../src/cli/dev/programs.js';
import { CLI, until } from '../support/fleet.js';
import { TestServer } from '../support/server.js';

let lab, rig, workload, report;

beforeAll(async () => {
  lab = new Lab(locatePrograms(console.log), [process.execPath, CLI]);
  rig = await Rig.start(lab);
  workload = new Workload(rig);
  await workload.start();
});

afterAll(async () => {
  const keepLogs = report?.violations.length !== 0;
  if (keepLogs) console.log(`The logs are in ${lab.folder}`);
  await workload?.stop();
  rig?.close();
  await lab.close({ keepLogs });
});

test('the fleet survives one fault of each kind with no unwanted delete and no stale write', async () => {
  report = await runChaos(rig, workload, { seed: 1, faults: FAULTS.length, durationMs: Infinity }, () => {});
  console.log(formatReport(report));
  expect(report.violations).toEqual([]);
  expect(report.survived.map(({ fault }) => fault.name).sort()).toEqual(FAULTS.map(({ name }) => name).sort());
}, 420_000);

test('a rolling restart of all replicas writes nothing to the hub or any cluster', async () => {
  const servers = [rig.servers.hub, rig.servers.member].map((server) => new TestServer(lab, server));
  onTestFinished(() => servers.forEach((server) => server.close()));
  const writes = () => Promise.all(servers.map((server) => server.writes()));
  const before = await writes();
  for (let seat = 0; seat < REPLICAS; seat++) {
    await rig.replica(seat).child.stop('SIGTERM');
    await rig.startReplica(seat);
    await rig.ready();
  }
  await until('each replica runs an add-on', async () => (await rig.actors('addon')).every((count) => count === 1));
  expect(await writes()).toEqual(before);
});

test('while Redis is away a replica is alive but unready, and /readyz and the log say why', async () => {
  const { url, child } = rig.replica(0);
  const logged = child.log().length;
  await rig.killRedis();
  const reason = await until('it is unready', async () => {
    const reply = await fetch(`${url}/readyz`);
    return reply.status === 503 && reply.text();
  });
  expect(reason).toMatch(/^no session is held: Redis/);
  await until('the log says why', () => /"cause":"Redis.*work pauses/.test(child.log().slice(logged)));
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
  await rig.startRedis();
  await rig.ready();
});

test('the run notices a delete and a stale write on the real servers', async () => {
  const { hub, member } = rig.servers;
  await member.kubectl(['patch', 'configmap', 'app-0-cluster-0', '-p', '{"data":{"version":"-1"}}']);
  await member.kubectl(['delete', 'configmap', 'app-1-cluster-1', '--wait=false']);
  await hub.kubectl(['delete', 'managedclusteraddon', '-n', 'cluster-2', 'app-2', '--wait=false']);
  await until('all three are noticed', () => {
    expect(workload.violations).toEqual(
      expect.arrayContaining([
        { is: 'stale write', detail: expect.stringMatching(/^ConfigMap default\/app-0-cluster-0 .* back to -1$/) },
        { is: 'unwanted delete', detail: 'ConfigMap default/app-1-cluster-1' },
        { is: 'unwanted delete', detail: 'ManagedClusterAddOn cluster-2/app-2' },
      ]),
    );
    return true;
  });
});
