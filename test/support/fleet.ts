import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll } from 'vitest';
import { Lab } from '../../src/cli/dev/lab.js';
import { locatePrograms } from '../../src/cli/dev/programs.js';
import * as o from './objects.js';
import { poll, TestServer } from './server.js';

export { condition } from './server.js';

export const until = (what, check, withinMs = 60_000) => poll(what, check, withinMs);

export const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Node's optimising compiler costs a process that lives for seconds more CPU than it saves. */
export const NODE_ARGS = ['--max-opt=1', CLI];

/** A hub, members, and the built Troupe running against them. */
export class Fleet {
  lab;
  hub;
  members = [];
  redis;
  replicas = [];
  #flags = [];

  get member() {
    return this.members[0];
  }

  /**
   * With `redis: false` the replica runs alone. With `replicas: 0` none is started, and the hub has no CRDs yet. With
   * `collecting`, every server has the garbage collector and the namespace controller.
   */
  async start({ members = 1, replicas = 1, redis = replicas > 1, flags = [], collecting = false } = {}) {
    this.lab = new Lab(locatePrograms(console.log), [process.execPath, ...NODE_ARGS]);
    const names = ['hub', ...Array.from({ length: members }, (_, i) => `member-${i}`)];
    [this.hub, ...this.members] = await Promise.all(
      names.map(async (name) => new TestServer(this.lab, await this.lab.startApiServer(name))),
    );
    this.redis = redis ? await this.lab.startRedis() : undefined;
    this.#flags = [...(this.redis ? ['--redis', this.redis.url] : []), ...flags];
    this.replicas = await Promise.all(Array.from({ length: replicas }, (_, i) => this.startReplica(`replica-${i}`)));
    if (replicas > 0) await this.hub.put(o.binding('global'));
    if (collecting) await Promise.all([this.hub, ...this.members].map((server) => server.startCollecting()));
  }

  /** Resolves once it is ready. */
  async startReplica(id, flags = []) {
    return this.lab.ready(await this.lab.startReplica(id, this.hub, [...this.#flags, ...flags]));
  }

  /** Registers the names as clusters labelled `group`, and makes a Placement of that name which selects them. */
  async register(group, names, member = this.member) {
    await Promise.all(
      names.map((name) => this.hub.put(o.remoteSecret(name, { [name]: member.kubeconfig() }, { group }))),
    );
    await this.hub.put(o.placement(group, o.selecting({ group })));
  }

  /** Applies a template and an add-on of one name. `spec` goes to the template, and the rest to `o.addon`. */
  publish(name, manifests, { spec, ...options } = {}) {
    return this.hub.put(o.template(name, manifests, spec), o.addon(name, options));
  }

  async available(name, clusters) {
    for (const cluster of clusters) await this.hub.expectCondition(o.install(name, cluster), 'Available');
  }

  /** Registers one cluster named after the add-on, publishes the add-on to it, and resolves with its install. */
  async deliver(name, manifests, options) {
    await this.register(name, [name]);
    await this.publish(name, manifests, options);
    return o.install(name, name);
  }

  async actorsOn(replica, kind) {
    const metrics = await (await fetch(`${replica.url}/metrics`)).text();
    return Number(new RegExp(`^troupe_actors\\{kind="${kind}"\\} (\\d+)$`, 'm').exec(metrics)[1]);
  }

  async close(options) {
    for (const server of [this.hub, ...this.members]) server?.close();
    await this.lab?.close(options);
  }
}

const hasFailed = (task) => task.result?.state === 'fail' || task.tasks?.some(hasFailed);

/** A fleet for the tests of one file or `describe`. Its logs are kept if one of them fails. */
export function useFleet(options) {
  const fleet = new Fleet();
  beforeAll(() => fleet.start(options));
  // eslint-disable-next-line no-empty-pattern -- vitest insists on a pattern here
  afterAll(async ({}, suite) => {
    if (hasFailed(suite)) console.log(`The logs are in ${fleet.lab.folder}`);
    await fleet.close({ keepLogs: hasFailed(suite) });
  });
  return fleet;
}
