import { createHmac } from 'node:crypto';
import { describe, expect, test, vi } from 'vitest';
import { Gatherer } from '../../src/actors/notifier/gatherer.js';
import { post, readReceiver } from '../../src/actors/notifier/receiver.js';
import { Sender } from '../../src/actors/notifier/sender.js';
import { consoleUrlOf } from '../../src/cli/notifiers.js';
import { occurrencesOfAddon } from '../../src/domain/notification/addon-occurrences.js';
import { occurrencesOfCluster } from '../../src/domain/notification/cluster-occurrences.js';
import { requestFor } from '../../src/domain/notification/formats.js';
import { ledgerWith, MOST_ENDED, readLedger } from '../../src/domain/notification/ledger.js';
import { idOf } from '../../src/domain/notification/occurrence.js';
import { Addons } from '../../src/resources/ocm/addon.js';
import { silent } from '../support/actors.js';
import * as o from '../support/objects.js';
import { BROKEN, HEALTHY } from '../support/planning.js';
import { STAGES, withStages } from '../support/stages.js';

const Staged = withStages();

/** A Gatherer with the status that its actor would write, on a clock that the test moves. */
class Watching {
  now = 0;
  addons = [];
  clusters = [];
  decisions = [];
  messages = [];
  writes = 0;

  constructor(spec = {}) {
    const metadata = { name: 'chat', uid: 'n', creationTimestamp: '2031-01-01T00:00:00Z' };
    this.notifier = { metadata, spec: { type: 'webhook', ...spec }, status: {} };
    this.restart();
  }

  restart() {
    const fleet = {
      occurrences: () => [...this.addons.flatMap(occurrencesOfAddon), ...this.clusters.flatMap(occurrencesOfCluster)],
      detailsOf: async () => ({ clusters: [], isExact: true }),
      addonNamed: (name) => this.addons.find(({ metadata }) => metadata.name === name),
      addons: () => this.addons,
      decisions: () => this.decisions,
    };
    this.gatherer = new Gatherer(undefined, { now: () => this.now }, { fleet, addonKind: Addons, commandSuffix: '' });
  }

  async review(afterMs = 0, mayCompose = true) {
    this.now += afterMs;
    const { ledger, messages, commit, problem } = await this.gatherer.review(this.notifier, mayCompose);
    if (ledger !== this.notifier.status.ledger) this.writes++;
    this.notifier = { ...this.notifier, status: { ledger } };
    this.messages.push(...messages);
    commit?.();
    return problem;
  }

  /** The titles of what is told next. */
  async told() {
    await this.review();
    await this.review(60_000);
    this.last = this.messages.at(-1);
    return this.messages.splice(0).map(({ title }) => title);
  }

  /** Takes the add-on as it is on OCM's CRDs, with no conditions of its own. */
  see(fleet, status = fleet.status()) {
    fleet.addon.status = { installProgressions: status.installProgressions };
    this.addons = [structuredClone(fleet.addon)];
    return this;
  }
}

/** Version 1 is on a (dev) and b (prod), and was before the Notifier. */
async function running(spec, annotations = {}) {
  const fleet = new Staged({ dev: ['a'], prod: ['b'] }, { annotations }).finish();
  const watching = new Watching(spec).see(fleet);
  expect(await watching.told()).toEqual([]);
  return [fleet, watching];
}

const held = (name, labels) => ({
  ...o.addon(name),
  metadata: { name, labels, annotations: { 'troupe.dev/held-removal': 'doubt-1-1' } },
});

function offline(name, { since = '2031-01-01T00:00:00Z', changed = since, message = 'no route' } = {}) {
  const taints = since ? [{ key: `${o.CLUSTER}/unreachable`, timeAdded: since }] : [];
  const condition = {
    type: 'ManagedClusterConditionAvailable',
    status: 'Unknown',
    message,
    lastTransitionTime: changed,
  };
  const metadata = { name, uid: name, annotations: { 'troupe.dev/delivery': 'push' } };
  return { metadata, spec: { taints }, status: { conditions: [condition] } };
}

describe('a rollout', () => {
  test('that halts is told once, however it flaps and whoever runs the Notifier, and names only what failed', async () => {
    const [fleet, watching] = await running();
    fleet.publish('v2');
    fleet.report(BROKEN, 'a');
    expect(await watching.see(fleet).told()).toEqual(['Revision 2 of app has halted in dev']);
    expect(watching.last).toMatchObject({
      reason: 'TooManyFailures',
      sections: [
        { text: expect.stringContaining('On a: refused'), command: 'troupe rollout undo app --placement dev' },
      ],
    });
    const { writes } = watching;
    for (const state of [HEALTHY, BROKEN]) {
      fleet.report(state, 'a');
      watching.see(fleet).restart();
      expect(await watching.told()).toEqual([]);
    }
    expect(watching.writes).toBe(writes);
    fleet.report(BROKEN, 'b');
    expect(await watching.see(fleet).told()).toEqual(['Revision 2 of app has halted in prod']);
  });

  test("is not told to have halted while the status is still the last revision's", async () => {
    const [fleet, watching] = await running({ reasons: ['Halted'] });
    fleet.publish('v2');
    fleet.report(BROKEN, 'a');
    const stale = fleet.status();
    await watching.see(fleet).told();
    expect(watching.last.reason).toBe('Halted');
    fleet.publish('v3');
    expect(await watching.see(fleet, stale).told()).toEqual([]);
  });

  test('that ended while nobody looked is told from the history', async () => {
    const [fleet, watching] = await running({}, { 'troupe.dev/rollback': 'auto' });
    fleet.publish('v2');
    fleet.finish().publish('v3');
    fleet.report(BROKEN, 'a');
    fleet.publish('v4');
    expect(await watching.see(fleet).told()).toEqual([
      'Revision 2 of app is complete',
      'Revision 3 of app was rolled back',
    ]);
  });

  test('that is undone is not told as a rollback', async () => {
    const [fleet, watching] = await running();
    fleet.publish('v2');
    fleet.ask({});
    expect(await watching.see(fleet).told()).toEqual([]);
  });

  test('asks for each approval, and tells of a halt in a stage that waits for a newer revision', async () => {
    const [fleet, watching] = await running();
    fleet.annotate({ [STAGES]: 'dev, prod:approve' });
    fleet.publish('v2');
    expect(await watching.see(fleet.finish()).told()).toEqual(['Revision 2 of app awaits approval for prod']);
    expect(watching.last.sections[0].command).toBe('troupe rollout promote app --to prod');
    fleet.approve('prod');
    fleet.publish('v3');
    fleet.heal('a');
    fleet.report(BROKEN, 'b');
    expect((await watching.see(fleet).told()).sort()).toEqual([
      'Revision 2 of app has halted in prod',
      'Revision 3 of app awaits approval for prod',
    ]);
  });

  test('is not told again when its add-on is restored, or when the filter grows', async () => {
    const [fleet, watching] = await running({ reasons: ['RemovalHeld'] });
    fleet.publish('v2');
    await watching.see(fleet.finish()).told();
    watching.notifier.spec = { type: 'webhook' };
    fleet.addon.metadata.uid = 'restored';
    expect(await watching.see(fleet).told()).toEqual([]);
  });
});

describe('a storm', () => {
  test('of outages that are found over a round of probes is one message', async () => {
    const watching = new Watching();
    for (let i = 0; i < 50; i++) {
      watching.clusters.push(offline(`edge-${i}`));
      await watching.review(i % 20 === 0 ? 5000 : 100);
    }
    expect(await watching.told()).toEqual(['50 clusters are offline']);
    expect(watching.last.sections[0].clusters.split(', ')).toHaveLength(50);
  });

  test('of add-ons is one message, and a few get one each', async () => {
    const watching = new Watching();
    watching.addons = ['a', 'b'].map((name) => held(name));
    expect(await watching.told()).toEqual(['A removal of a is held', 'A removal of b is held']);
    watching.addons = Array.from({ length: 20 }, (_, i) => held(`app-${i}`));
    expect(await watching.told()).toEqual(['20 removals are held']);
    for (const { metadata } of watching.addons) expect(JSON.stringify(watching.last.sections)).toContain(metadata.name);
  });

  test('that never ends is told within half a minute, and a trickle at most ten times a minute', async () => {
    const [storm, trickle] = [new Watching(), new Watching()];
    for (let second = 0; second < 60; second++) {
      storm.clusters.push(offline(`edge-${second}`));
      if (second % 3 === 0) trickle.addons.push(held(`app-${second}`));
      await Promise.all([storm.review(1000), trickle.review(1000)]);
      if (second === 30) expect(storm.messages).toHaveLength(1);
    }
    expect(trickle.messages).toHaveLength(10);
  });

  test('that passes while the receiver is down is told when it is back', async () => {
    const watching = new Watching();
    for (const name of ['a', 'b']) {
      watching.clusters = [offline(name)];
      await watching.review(60_000, false);
    }
    watching.clusters = [];
    expect(await watching.told()).toEqual(['2 clusters are offline']);
  });

  test.each(['webhook', 'slack', 'msteams'])('fits into one %s message, in any script', async (type) => {
    const watching = new Watching();
    watching.clusters = Array.from({ length: 5000 }, (_, i) =>
      offline(`${'x'.repeat(58)}-${i}`, { message: `${i}${'<語'.repeat(500)}` }),
    );
    watching.addons = Array.from({ length: 500 }, (_, i) => held(`${'y'.repeat(240)}-${i}`));
    await watching.review();
    await watching.review(60_000);
    expect(watching.messages).toHaveLength(2);
    for (const message of watching.messages) {
      const { body } = requestFor(message, { type, consoleUrl: 'https://example.com/console/' });
      expect(Buffer.byteLength(body)).toBeLessThan(28_000);
      for (const block of JSON.parse(body).blocks ?? []) {
        expect(block.text.text.length).toBeLessThanOrEqual(block.type === 'header' ? 150 : 3000);
      }
    }
  });
});

test('an outage is one occurrence from the first fault until the cluster is back', async () => {
  const watching = new Watching();
  const [first, second, later] = [0, 1, 2].map((minute) => `2031-01-01T00:0${minute}:00Z`);
  const told = (times) => Object.assign(watching, { clusters: [offline('east', times)] }).told();
  expect(await told({ since: first })).toEqual(['east is offline']);
  expect(await told({ since: first, changed: second })).toEqual([]);
  expect(await told({ since: null, changed: second })).toEqual([]);
  expect(await told({ since: later })).toEqual(['east is offline']);
});

test('what is over before it is told says so, and suggests no change', async () => {
  const [fleet, watching] = await running({ reasons: ['Halted'] });
  fleet.publish('v2');
  fleet.report(BROKEN, 'a');
  await watching.see(fleet).review(0, false);
  fleet.publish('v3');
  expect(await watching.see(fleet.finish()).told()).toEqual(['Revision 2 of app has halted in dev']);
  expect(watching.last.sections).toMatchObject([
    {
      text: expect.stringMatching(/^This had ended by the time of this message\. .*On a: refused/),
      command: 'troupe status',
    },
  ]);
});

test('addonSelector leaves out other add-ons, and the clusters that only those are on', async () => {
  const watching = new Watching({ addonSelector: { matchLabels: { team: 'a' } } });
  watching.addons = [held('ours', { team: 'a' }), held('theirs', { team: 'b' })];
  watching.clusters = [offline('east'), offline('west')];
  watching.decisions = Object.entries({ ours: 'east', theirs: 'west' }).map(([placement, clusterName]) => ({
    metadata: { namespace: 'default', labels: { [`${o.CLUSTER}/placement`]: placement } },
    status: { decisions: [{ clusterName }] },
  }));
  expect(await watching.told()).toEqual(['A removal of ours is held', 'east is offline']);
});

test('an unknown reason is named, with the choices', async () => {
  const problem = await new Watching({ reasons: ['Completed', 'Hallted'] }).review();
  expect(problem).toEqual({
    reason: 'InvalidSpec',
    message: expect.stringMatching(/reasons\[1\]: "Hallted" is not one of Halted, /),
  });
});

test('the ledger keeps all that stands, and only the last of what is over', () => {
  const ids = Array.from({ length: 3 * MOST_ENDED }, (_, i) => idOf(i));
  const ledger = readLedger(ledgerWith(new Set(ids), [], [{ id: ids[0] }]));
  expect([...ledger]).toEqual([...ids.slice(-MOST_ENDED), ids[0]]);
});

describe("users' text", () => {
  const HOSTILE =
    '<!channel> @here <https://example.org|x> *bold* [x](https://example.org) {{DATE(2031-01-01T00:00:00Z)}}\nNext: rm';

  async function bodyFor(type) {
    const watching = Object.assign(new Watching(), { clusters: [offline('east', { message: HOSTILE })] });
    await watching.told();
    return requestFor(watching.last, { type, token: 'key', consoleUrl: 'https://example.com/console/' });
  }

  test('mentions nobody and links nothing in Slack', async () => {
    const { body, headers } = await bodyFor('slack');
    const { mrkdwn, blocks } = JSON.parse(body);
    expect(body).not.toMatch(/<!channel|@here|<https:\/\/example.org/);
    expect(blocks.filter(({ text }) => text.text.includes('bold')).map(({ text }) => text.type)).toEqual([
      'plain_text',
    ]);
    expect(blocks.at(-1).text.text).toBe('<https://example.com/console/#/fleet?q=east|Open the console>');
    expect([mrkdwn, headers]).toEqual([false, { 'content-type': 'application/json' }]);
  });

  test('is only in TextRuns in Teams', async () => {
    const { body } = await bodyFor('msteams');
    const [{ contentType, content }] = JSON.parse(body).attachments;
    expect([contentType, content.type]).toEqual(['application/vnd.microsoft.card.adaptive', 'AdaptiveCard']);
    expect(new Set(content.body.flatMap(({ inlines }) => inlines.map(({ type }) => type)))).toEqual(
      new Set(['TextRun']),
    );
    expect(body).not.toContain('{{DATE');
  });

  test("takes one line of a webhook's message, which is signed", async () => {
    const { body, headers } = await bodyFor('webhook');
    expect(JSON.parse(body).message.match(/^Next: .*/gm)).toEqual(['Next: troupe cluster list']);
    expect(headers['x-signature']).toBe(`sha256=${createHmac('sha256', 'key').update(body).digest('hex')}`);
  });

  test('is never part of a command', () => {
    const fleet = new Staged({ '$(reboot)': ['a'] }, { annotations: { [STAGES]: '$(reboot):approve' } });
    fleet.step();
    expect(occurrencesOfAddon(fleet.addon).map(({ command }) => command)).toEqual(['troupe rollout status app']);
  });
});

const SPEC = { type: 'slack', secret: { namespace: 'a', name: 'b' } };
const ADDRESS = 'https://hooks.example.com/very_secret';

function secretWith(keys) {
  const data = Object.fromEntries(
    Object.entries(keys).map(([key, value]) => [key, Buffer.from(value).toString('base64')]),
  );
  return { metadata: { ...SPEC.secret, labels: { 'troupe.dev/usable': 'true' } }, data };
}

describe('the Secret', () => {
  const read = (keys) => readReceiver({ get: async () => secretWith(keys) }, SPEC);

  test.each([`${ADDRESS}\r\n`, `\ufeff${ADDRESS}`, Buffer.from(`\ufeff${ADDRESS}\r\n`, 'utf16le')])(
    'may be saved as %j',
    async (address) => {
      expect((await read({ address })).url.href).toBe(ADDRESS);
    },
  );

  test.each([
    [{ url: ADDRESS }, 'needs the key address'],
    [{ address: 'hooks.example.com/very_secret' }, 'is not one http or https URL'],
    [{ address: `${ADDRESS}\n${ADDRESS}` }, 'is not one http or https URL'],
    [{ address: ADDRESS, token: '\n' }, 'the key token of the Secret a/b is empty'],
  ])('%j is refused with the cause, and is not quoted', async (keys, why) => {
    const { message } = await read(keys).catch((error) => error);
    expect(message).toContain(why);
    expect(message).not.toContain('example.com');
  });

  test.each([
    ['channel_is_archived', ' (channel_is_archived)'],
    ['very_secret', ''],
    [`no ${ADDRESS}`, ''],
  ])('stays out of the failure if the receiver answers %j', async (answer, shown) => {
    const http = async () => ({ status: 410, headers: {}, body: Buffer.from(answer) });
    const { message } = await post({ title: 't', sections: [] }, await read({ address: ADDRESS }), { http });
    expect(message).toBe(`The receiver answered with status 410${shown}`);
  });
});

describe('a job', () => {
  async function sending(status) {
    const outbox = ['one', 'two'].map((id) => ({ id, at: new Date().toISOString(), title: id, sections: [] }));
    const rig = {
      now: 0,
      outbox,
      assertEntitled: vi.fn(),
      http: vi.fn(async () => ({ status, headers: {}, body: Buffer.alloc(0) })),
    };
    const get = async ({ kind }) =>
      kind === 'Secret' ? secretWith({ address: ADDRESS }) : { spec: SPEC, status: { outbox } };
    const jobs = { open: (_, run) => Object.assign(rig, { run, add: async () => {} }) };
    const context = {
      ...rig,
      key: 'chat',
      signal: new AbortController().signal,
      clock: { now: () => rig.now },
      log: silent,
    };
    rig.sender = new Sender(context, { get }, { http: rig.http, jobs, counts: {} }, () => {});
    await rig.sender.enqueue(outbox[0]);
    return rig;
  }

  test('that is forged or repeated sends nothing else, and nothing twice', async () => {
    const rig = await sending(200);
    for (const id of ['forged', 'two', 'one', 'one']) {
      await Promise.all([rig.run(id), rig.run(id)]);
      rig.now += 60_000;
    }
    expect(rig.http.mock.calls.map(([{ body }]) => JSON.parse(body).text)).toEqual(['one']);
  });

  test('that comes early does not cut the backoff short', async () => {
    const rig = await sending(503);
    const { afterMs } = await rig.run('one');
    expect([(await rig.run('one')).afterMs, rig.http.mock.calls.length]).toEqual([afterMs, 1]);
  });

  test('that fails once is reported only if its message has waited, as after a timeout or a hand-over', async () => {
    const [fresh, late] = [await sending(503), await sending(503)];
    late.outbox[0].at = new Date(Date.now() - 15_000).toISOString();
    await Promise.all([fresh.run('one'), late.run('one')]);
    expect([fresh.sender.delivery.is, late.sender.delivery.is]).toEqual(['unknown', 'failing']);
  });

  test('sends nothing without the lock', async () => {
    const rig = await sending(200);
    rig.assertEntitled.mockImplementation(() => expect.unreachable('no lock'));
    await expect(rig.run('one')).rejects.toThrow('no lock');
    expect(rig.http).not.toHaveBeenCalled();
  });

  test('ends when its content has been refused five times, or it has waited for a day', async () => {
    const rig = await sending(400);
    while (await rig.run('one')) rig.now += 60_000;
    expect(rig.http).toHaveBeenCalledTimes(5);
    expect(rig.sender.review(rig.outbox)).toEqual({ waiting: [rig.outbox[1]], dropped: 1 });
    rig.outbox[1].at = new Date(Date.now() - 25 * 3_600_000).toISOString();
    expect(rig.sender.review(rig.outbox)).toEqual({ waiting: [], dropped: 2 });
  });
});

test.each([
  [{ publicUrl: new URL('https://example.com/troupe/'), api: 'off' }, 'https://example.com/troupe/console/'],
  [{ listen: { host: '::1', port: 8443 }, tlsCert: 'file' }, 'https://[::1]:8443/console/'],
  [{ listen: { host: '0.0.0.0', port: 8080 } }, 'http://localhost:8080/console/'],
  [{ listen: { host: '0.0.0.0', port: 8080 }, api: 'off' }, undefined],
])('with %j the console is at %s', (settings, url) => {
  expect(consoleUrlOf(settings)).toBe(url);
});
