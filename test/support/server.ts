import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { profileFromFile } from '../../src/adapters/kubernetes/hub-profile.js';
import { collectionPath, objectPath } from '../../src/adapters/kubernetes/paths.js';
import { DEFAULT_LIMITS, Requester } from '../../src/adapters/kubernetes/requester.js';
import { kubeconfigFor } from '../../src/cli/dev/lab.js';
import { until } from '../../src/cli/dev/processes.js';
import { ignoring } from '../../src/kube/api.js';
import { storedObject } from '../../src/resources/meta.js';
import { childOf } from '../../src/system/signals.js';
import { readyStatus } from './fake-workloads.js';

const scope = { signal: childOf().signal, assertEntitled: () => {} };
const MERGE = 'application/merge-patch+json';

/** As `until`, and asks less often the longer it takes: the tests' questions compete with Troupe for the CPU. */
export function poll(what, check, withinMs = 45_000) {
  let tries = 0;
  return until(what, () => sleep(Math.min(15 * tries++, 200)).then(check), withinMs);
}

/** A real API server, driven as a user would: by manifest, and under another field manager than Troupe's. */
export class TestServer {
  #requester;

  constructor(lab, server) {
    Object.assign(this, server, { lab });
    this.#requester = new Requester(profileFromFile(server.file), DEFAULT_LIMITS);
  }

  request(method, path, body, contentType) {
    const target = method === 'GET' || method === 'DELETE' || path.includes('?') ? path : `${path}?fieldManager=test`;
    return this.#requester.json({ method, path: target, body, contentType }, scope);
  }

  kindOf({ apiVersion, kind }) {
    return until(`${kind} is served`, () => this.api.discover(apiVersion, kind));
  }

  async pathOf(object) {
    return objectPath(await this.kindOf(object), object.metadata);
  }

  /** The live object, or nothing. */
  async get(object) {
    return this.request('GET', await this.pathOf(object)).catch(ignoring(404));
  }

  /** Every object of the example's kind. */
  async list(example, query = {}) {
    return this.api.list({ ...(await this.kindOf(example)), schema: storedObject }, query);
  }

  async patch(object, changes, subresource = '') {
    return this.request('PATCH', (await this.pathOf(object)) + subresource, changes, MERGE);
  }

  /** Creates or merge-patches each in turn, status included. Resolves with the last. */
  async put(...objects) {
    let live;
    for (const { status, ...object } of objects) {
      live = await this.patch(object, object).catch(ignoring(404));
      live ??= await this.request('POST', collectionPath(await this.kindOf(object), object.metadata.namespace), object);
      if (status) live = await this.patch(object, { status }, '/status');
    }
    return live;
  }

  async delete(object, options) {
    return this.request('DELETE', await this.pathOf(object), options);
  }

  /** Waits until the object exists and passes the test, and resolves with it. */
  expect(object, what = 'exists', test = () => true, withinMs) {
    const check = async () => {
      const live = await this.get(object);
      if (live && !test(live)) {
        throw new Error(JSON.stringify({ ...live, metadata: { ...live.metadata, managedFields: undefined } }));
      }
      return live;
    };
    return poll(`${object.kind} ${object.metadata.name} ${what}`, check, withinMs);
  }

  /** Waits for a condition with these fields, and resolves with it. A pattern is matched. */
  async expectCondition(object, type, fields = { status: 'True' }) {
    const fits = (found) =>
      Object.entries(fields).every(([key, value]) =>
        value instanceof RegExp ? value.test(found?.[key] ?? '') : found?.[key] === value,
      );
    return condition(
      await this.expect(object, `has ${type} ${Object.values(fields).join(' ')}`, (live) =>
        fits(condition(live, type)),
      ),
      type,
    );
  }

  expectGone(object) {
    return poll(`${object.kind} ${object.metadata.name} is gone`, async () => !(await this.get(object)));
  }

  /** Starts Kubernetes' own controllers, and resolves with them once the garbage collector is seen to work. */
  async startCollecting() {
    const child = this.lab.startControllerManager(this);
    const ownerReferences = [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'absent', uid: randomUUID() }];
    const metadata = { namespace: 'default', name: 'collected', ownerReferences };
    await this.expectGone(await this.put({ apiVersion: 'v1', kind: 'ConfigMap', metadata }));
    return child;
  }

  /** The Events about an object, as "REASON: MESSAGE". */
  async eventsAbout({ kind, metadata: { name } }) {
    const { items } = await this.request(
      'GET',
      `/api/v1/events?fieldSelector=involvedObject.kind=${kind},involvedObject.name=${name}`,
    );
    return items.map(({ reason, message }) => `${reason}: ${message}`);
  }

  /** Waits for an Event that matches, and resolves with it. Events are written after the status that they are about. */
  expectEvent(object, pattern) {
    const find = async () => (await this.eventsAbout(object)).find((event) => pattern.test(event));
    return poll(`an Event says ${pattern}`, find, 60_000);
  }

  /** Reports a workload as ready at its current generation. These servers have no nodes. */
  async markReady(workload) {
    return this.patch(workload, { status: readyStatus(workload.kind, await this.expect(workload)) }, '/status');
  }

  /** A kubeconfig for this server. The administrator's, unless another user is given. */
  kubeconfig({ user = { token: this.lab.adminToken }, url = this.url } = {}) {
    return kubeconfigFor({ ...this, url }, user);
  }

  /** How many write requests the server has counted, other than for Leases and its own bookkeeping. */
  async writes() {
    const lines = (await this.kubectl(['get', '--raw', '/metrics'])).split('\n');
    return lines
      .filter((line) => /^apiserver_request_total\{.*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(line))
      .filter(
        (line) =>
          !/resource="(leases|flowschemas|prioritylevelconfigurations|servicecidrs|ipaddresses|apiservices)"/.test(
            line,
          ),
      )
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }

  close() {
    this.#requester.close();
  }
}

export const condition = (holder, type) =>
  (holder?.status?.conditions ?? holder?.conditions)?.find((each) => each.type === type);
