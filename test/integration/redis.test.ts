import { once } from 'node:events';
import net from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import tls from 'node:tls';
import { expect, test } from 'vitest';
import { FaultyProxy } from '../../chaos/proxy.js';
import { recur, singletonActors } from '../../src/actors/singleton/kind.js';
import { freePort, until } from '../../src/cli/dev/processes.js';
import { Inspector } from '../../src/system/inspector.js';
import { envelope, isEntitled, probeKind } from '../support/actors.js';
import { loopbackCertificate } from '../support/certificate.js';
import { certificateChain } from '../support/chain.js';
import { useRedisLab } from '../support/redis.js';

/** The rule that docs/redis.md gives. */
const ACL_RULE = '~troupe:* resetchannels &troupe:* +@all -@dangerous +info';

const redis = useRedisLab();
const soon = (what, check) => until(what, check, 30_000);
const hasProblem = ({ runtime }, pattern) => soon(`it says ${pattern}`, () => pattern.test(runtime.problem));
const writers = (kind) => kind.living().filter(({ context }) => isEntitled(context));

async function proxyTo({ port }) {
  const proxy = await FaultyProxy.to(port);
  redis.defer(() => proxy.close());
  return Object.assign(proxy, { url: `redis://127.0.0.1:${proxy.port}` });
}

/** Two replicas that use every port: a sender on one, and a recipient and a recurring job on the other. */
async function deploy(url, flags) {
  const [sender, recipient] = [probeKind('sender', ['a']), probeKind('probe', ['a'])];
  let [runs, round] = [0, 0];
  const job = ({ scheduler }) => singletonActors(new Map([['job', (c) => recur(c, scheduler, 200, () => runs++)]]));
  const replicas = [
    await redis.runtime(url, () => [sender], flags),
    await redis.runtime(url, (backplane) => [recipient, job(backplane)], flags),
  ];
  async function works() {
    const [message, runsBefore] = [`round ${++round}`, runs];
    await soon(`the message of ${message} arrives`, () => {
      writers(sender)[0]?.context.tell(recipient, 'a', { topic: 'topic', message });
      return writers(recipient)[0]?.received.includes(message);
    });
    await soon(`the job recurs in ${message}`, () => runs > runsBefore + 1);
  }
  await works();
  return { replicas, sender, recipient, works };
}

test.concurrent('a password with any characters works, and a wrong one is named but not shown', async () => {
  const password = 'p@ss:w/rd#%';
  const { port } = await redis.server(['--requirepass', password], { password });
  await deploy(`redis://:${encodeURIComponent(password)}@127.0.0.1:${port}`);
  const refused = await redis.runtime(`redis://:mistaken@127.0.0.1:${port}`);
  await hasProblem(refused, /WRONGPASS/);
  expect(JSON.stringify(refused.lines)).not.toContain('mistaken');
  await hasProblem(await redis.runtime(`redis://127.0.0.1:${port}`), /NOAUTH/);
});

test.concurrent('the documented ACL rule allows everything that Troupe does', async () => {
  const { port, admin } = await redis.server(['--user', 'troupe', 'on', '>secret', ...ACL_RULE.split(' ')]);
  const [{ backplane }] = (await deploy(`redis://troupe:secret@127.0.0.1:${port}`)).replicas;
  await backplane.transport.send('gone', [envelope()]);
  await backplane.transport.sweep();
  await backplane.transport.addDeadLetter({ envelope: envelope(), cause: '', at: '' });
  await backplane.transport.dropDeadLetters(() => true);
  await backplane.traces.record([]);
  await backplane.transport.send('gone', []);
  const inspector = new Inspector(backplane);
  await Promise.all([inspector.queues(), inspector.traces(), backplane.bullQueues()]);
  expect(await admin.acl('LOG')).toEqual([]);
  await admin.acl('SETUSER', 'limited', 'on', '>secret', '~*', '+@all', '-info');
  await hasProblem(await redis.runtime(`redis://limited:secret@127.0.0.1:${port}`), /NOPERM.*info/);
});

test.concurrent('TLS works with the given authority, and an unknown one is refused', async () => {
  const [{ cert, key }, port] = [loopbackCertificate(), await freePort()];
  const files = [
    '--tls-cert-file',
    redis.lab.write('tls.crt', cert),
    '--tls-key-file',
    redis.lab.write('tls.key', key),
  ];
  await redis.server(['--tls-port', String(port), '--tls-auth-clients', 'no', ...files]);
  await deploy(`rediss://127.0.0.1:${port}`, { ca: Buffer.from(cert) });
  await hasProblem(await redis.runtime(`rediss://127.0.0.1:${port}`), /self.signed certificate/);
});

test.concurrent(
  'deployments with different prefixes or databases share a server, and every key has the prefix',
  async () => {
    const { url, admin } = await redis.server();
    const all = await Promise.all([
      deploy(url, { prefix: 'blue' }),
      deploy(url, { prefix: '{green}:x' }),
      deploy(`${url}/3`, { prefix: 'blue' }),
    ]);
    for (const { replicas } of all) await replicas[0].backplane.transport.sweep();
    await Promise.all(all.map(({ works }) => works()));
    expect(all.map(({ recipient }) => writers(recipient).length)).toEqual([1, 1, 1]);
    expect((await admin.keys('*')).filter((key) => !/^(blue|\{green\}:x):/.test(key))).toEqual([]);
  },
);

test.concurrent('a database that does not exist stops the start, and database 0 is not used instead', async () => {
  const { url, admin } = await redis.server();
  await expect(redis.backplane(`${url}/99`)).rejects.toThrow(/DB index is out of range/);
  expect(await admin.dbsize()).toBe(0);
});

test.concurrent('an eviction policy stops the start, and pauses a replica that is running', async () => {
  const { url, admin } = await redis.server();
  const { replicas, recipient, works } = await deploy(url);
  await admin.config('SET', 'maxmemory-policy', 'allkeys-lru');
  await expect(redis.backplane(url)).rejects.toThrow(/maxmemory-policy is allkeys-lru.*noeviction/);
  await hasProblem(replicas[1], /maxmemory-policy is allkeys-lru/);
  expect(writers(recipient)).toEqual([]);
  await admin.config('SET', 'maxmemory-policy', 'noeviction');
  await works();
});

test.concurrent(
  'while Redis is away work pauses and says why, and a copy restored from disk is not trusted',
  async () => {
    const { url, port, child, admin } = await redis.server();
    const { replicas, recipient, works } = await deploy(url);
    const [{ context }] = recipient.living();
    await admin.save();
    await child.stop();
    await hasProblem(replicas[1], /^no session is held: Redis is not connected: .*ECONNREFUSED/);
    expect(writers(recipient)).toEqual([]);
    expect(replicas[1].lines).toContainEqual(expect.objectContaining({ cause: expect.stringMatching(/ECONNREFUSED/) }));
    await redis.server([], { port });
    await works();
    expect(context.signal.aborted).toBe(true);
  },
);

test.concurrent('a replica that starts before Redis waits for it', async () => {
  const port = await freePort();
  const probe = probeKind('probe', ['a']);
  await hasProblem(await redis.runtime(`redis://127.0.0.1:${port}`, () => [probe]), /ECONNREFUSED/);
  await redis.server([], { port });
  await soon('the actor runs', () => writers(probe).length === 1);
});

test.concurrent(
  'mail and recurring jobs come back after each flush, with no more connections than before',
  async () => {
    const { url, admin } = await redis.server();
    const { recipient, works } = await deploy(url);
    const connections = async () => (await admin.client('LIST')).trim().split('\n').length;
    const before = await connections();
    for (const lives of [2, 3]) {
      await admin.flushall();
      await soon('the actor starts afresh', () => recipient.lives.length >= lives);
      await works();
    }
    await soon('the old connections are closed', async () => (await connections()) <= before);
  },
);

test.concurrent('a replica that is cut off stops writing before another starts, and rejoins', async () => {
  const server = await redis.server();
  const proxy = await proxyTo(server);
  const overlaps = [];
  const first = probeKind('probe', ['a', 'b']);
  const start = ({ key }) => overlaps.push(...writers(first).filter(({ context }) => context.key === key));
  const second = probeKind('probe', ['a', 'b'], { start });
  const [cutOff] = await Promise.all([
    redis.runtime(proxy.url, () => [first]),
    redis.runtime(server.url, () => [second]),
  ]);
  const shared = () => soon('each runs one', () => writers(first).length === 1 && writers(second).length === 1);
  await shared();
  proxy.stall();
  await soon('the other runs both', () => writers(second).length === 2);
  expect(cutOff.runtime.problem).toMatch(/no session is held/);
  proxy.resume();
  await shared();
  expect(overlaps).toEqual([]);
});

test.concurrent('mail flows again after its connections have fallen silent for good', async () => {
  const server = await redis.server();
  const proxy = await proxyTo(server);
  const [near, far] = [await redis.backplane(server.url), await redis.backplane(proxy.url)];
  const got = [];
  const subscription = far.transport.listen('session', async (batch) => void got.push(...batch));
  redis.defer(() => subscription.close());
  for (const message of ['before', 'after']) {
    await near.transport.send('session', [envelope({ message })]);
    await soon(`"${message}" arrives`, () => got.some((each) => each.message === message));
    proxy.forget();
  }
});

test.concurrent('a connection that reached another server while the address led there comes back', async () => {
  const [server, other] = [await redis.server(), await redis.server()];
  const proxy = await proxyTo(server);
  const { transport } = await redis.backplane(proxy.url);
  proxy.redirect(other.port);
  const got = [];
  const subscription = transport.listen('session', async (batch) => void got.push(...batch));
  redis.defer(() => subscription.close());
  await soon('it listens there', async () => /blocked_clients:1/.test(await other.admin.info('clients')));
  proxy.redirect(server.port);
  await (await redis.backplane(server.url)).transport.send('session', [envelope({ message: 'here' })]);
  await soon('the mail arrives', () => got.length > 0);
  expect(got[0].message).toBe('here');
});

test.concurrent('a listener that is closed while Redis is away stays closed', async () => {
  const server = await redis.server();
  const { transport } = await redis.backplane(server.url);
  const subscription = transport.listen('session', async () => {});
  await soon('it listens', async () => /blocked_clients:1/.test(await server.admin.info('clients')));
  await server.child.stop();
  // After 3 s without an answer BullMQ begins to reconnect by itself. Each retry comes within a second.
  await sleep(3500);
  await subscription.close();
  const { admin } = await redis.server([], { port: server.port });
  await sleep(1500);
  expect(await admin.client('LIST')).not.toContain('name=troupe:mail');
});

test.concurrent('a peer that this version cannot read is given no work and keeps its locks', async () => {
  const { url, admin } = await redis.server();
  const keys = ['ours'];
  const probe = probeKind('probe', keys);
  const { runtime } = await redis.runtime(url, () => [probe]);
  await soon('it works', () => writers(probe).length === 1);
  for (const [session, entry] of Object.entries({ newer: '{"kinds":{"probe":2}}', newest: 'not JSON' })) {
    await admin.zadd('troupe:sessions', Date.now() + 600_000, session);
    await admin.hset('troupe:peers', session, entry);
  }
  await admin.hset('troupe:locks', 'probe/theirs', 'newer 1 and more');
  await admin.hincrby('troupe:state', 'version', 1);
  keys.push('theirs', 'free');
  await soon('it takes the free actor', () => runtime.addresses().includes('probe/free'));
  expect(runtime.addresses().sort()).toEqual(['probe/free', 'probe/ours']);
});

test.concurrent('mail that has been read, and the queues of dead replicas, leave nothing in Redis', async () => {
  const { url, admin } = await redis.server();
  const { transport } = await redis.backplane(url);
  let read = 0;
  const subscription = transport.listen('reader', async () => void read++);
  for (let i = 0; i < 500; i++) await transport.send('reader', [envelope()]);
  await transport.send('dead', [envelope()]);
  await soon('the jobs are gone', async () => read >= 500 && (await admin.keys('*:reader:[0-9]*')).length === 0);
  expect(await admin.xlen('troupe:mail:reader:events')).toBeLessThan(300);
  await subscription.close();
  await transport.sweep();
  expect(await admin.keys('*')).toEqual([]);
});

async function underSentinel(settings) {
  const master = await redis.server([...settings, '--repl-diskless-sync-delay', '0']);
  const follow = ['--replicaof', '127.0.0.1', String(master.port)];
  const replicas = [await redis.server([...settings, ...follow]), await redis.server([...settings, ...follow])];
  await soon('both follow', async () => (await master.admin.info('replication')).match(/state=online/g)?.length === 2);
  const sentinel = await redis.sentinel(master, 'watchword');
  await soon(
    'Sentinel knows both',
    async () => (await sentinel.admin.call('SENTINEL', 'REPLICAS', 'main')).length === 2,
  );
  const url = `redis+sentinel://127.0.0.1:${await freePort()},127.0.0.1:${sentinel.port}/main`;
  return { master, replicas, url, flags: { sentinelPassword: 'watchword' } };
}

test.concurrent.each(['SIGKILL', 'SIGSTOP'])(
  'work resumes in new sessions when Sentinel replaces a master that got %s',
  async (signal) => {
    const { master, url, flags } = await underSentinel(['--min-replicas-to-write', '1']);
    const { recipient, works } = await deploy(url, flags);
    const [{ context }] = recipient.living();
    master.child.signal(signal);
    await soon('the old session is void', () => context.signal.aborted);
    await works();
  },
);

/** Ends TLS in front of a server, as hosted Redis does, and notes the name that each client has asked for. */
async function frontFor({ port }, chain) {
  const names = new Set();
  const front = tls.createServer(chain.serving, (socket) => {
    names.add(socket.servername);
    const upstream = net.connect(port, '127.0.0.1').on('error', () => socket.destroy());
    socket.on('error', () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
  });
  await once(front.unref().listen(0, '127.0.0.1'), 'listening');
  return { names, port: front.address().port };
}

test.concurrent('TLS names the server that it wants, and takes an intermediate authority', async () => {
  const chain = await certificateChain('localhost');
  const front = await frontFor(await redis.server(), chain);
  await deploy(`rediss://localhost:${front.port}`, { ca: Buffer.from(chain.intermediate) });
  expect([...front.names]).toEqual(['localhost']);
});

test.concurrent('TLS names each Sentinel, and the master that they name', async () => {
  const chain = await certificateChain('localhost');
  const server = await redis.server(['--min-replicas-to-write', '1', '--repl-diskless-sync-delay', '0']);
  await redis.server(['--replicaof', '127.0.0.1', String(server.port)]);
  await soon('it has a replica', async () => (await server.admin.info('replication')).includes('state=online'));
  const master = await frontFor(server, chain);
  // Sentinel itself cannot reach this master, and with a quorum of two it replaces nothing.
  const named = ['resolve-hostnames yes', 'announce-hostnames yes', `monitor named localhost ${master.port} 2`];
  const sentinel = await redis.sentinel(
    server,
    'watchword',
    named.map((line) => `sentinel ${line}`),
  );
  const front = await frontFor(sentinel, chain);
  const flags = { sentinelPassword: 'watchword', ca: Buffer.from(chain.intermediate) };
  await deploy(`rediss+sentinel://localhost:${front.port}/named`, flags);
  expect([...front.names, ...master.names]).toEqual(['localhost', 'localhost']);
});

test.concurrent('under Sentinel, a master that no replica confirms renews no session', async () => {
  const { replicas, url, flags } = await underSentinel(['--min-replicas-to-write', '1']);
  const deployment = await deploy(url, flags);
  for (const { child } of replicas) child.signal('SIGSTOP');
  await hasProblem(deployment.replicas[1], /no replica of the master confirmed/);
  expect(writers(deployment.recipient)).toEqual([]);
  for (const { child } of replicas) child.signal('SIGCONT');
  await deployment.works();
});

test.concurrent('under Sentinel, a master without min-replicas-to-write stops the start', async () => {
  const { url, flags } = await underSentinel([]);
  await expect(redis.backplane(url, flags)).rejects.toThrow(/min-replicas-to-write must be at least 1/);
});
