import { describe, expect, onTestFinished, test } from 'vitest';
import { AgentIdentities } from '../../src/actors/addon/identities.js';
import { ApiError } from '../../src/kube/api.js';
import { keyOf } from '../../src/resources/meta.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import { childOf } from '../../src/system/signals.js';

const RBAC = 'rbac.authorization.k8s.io';
const addon = { metadata: { name: 'metrics', uid: 'addon' } };
const pushed = { metadata: { name: 'east', annotations: { 'troupe.dev/delivery': 'push' } } };
const withAgent = { metadata: { name: 'east' } };
const install = {
  metadata: { name: 'metrics', namespace: 'east' },
  status: {
    configReferences: [
      {
        group: 'addon.open-cluster-management.io',
        resource: 'addontemplates',
        desiredConfig: { name: 'metrics', specHash: 'hash' },
      },
    ],
  },
};

/** As the first release stored them, for a pushed cluster and the role `old`. */
function released() {
  const metadata = (name) => ({
    name,
    uid: name,
    namespace: 'east',
    resourceVersion: '1',
    labels: {
      'app.kubernetes.io/managed-by': 'troupe',
      'troupe.dev/agent-addon': 'metrics',
      'troupe.dev/agent-cluster': 'east',
    },
    ownerReferences: [
      {
        apiVersion: 'addon.open-cluster-management.io/v1beta1',
        kind: 'ClusterManagementAddOn',
        name: 'metrics',
        uid: 'addon',
        controller: true,
      },
    ],
  });
  return [
    { kind: 'ServiceAccount', metadata: metadata('metrics-agent') },
    {
      kind: 'RoleBinding',
      metadata: metadata('troupe:metrics:east:b5ff784a'),
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'old' },
      subjects: [{ kind: 'ServiceAccount', name: 'metrics-agent', namespace: 'east' }],
    },
  ];
}

/** Its watches list once and then tell of nothing, as ones that are behind would. */
class FakeHub {
  /** The status with which it answers a binding to each of these roles. */
  failures = {};
  unwatchable;
  requests = [];
  #version = 1;

  constructor(objects) {
    this.objects = objects;
  }

  get roles() {
    return this.objects.flatMap(({ roleRef }) => roleRef?.name ?? []);
  }

  get writes() {
    return this.requests.filter((request) => !/^(get|list|watch) /.test(request));
  }

  #all(verb, { kind }) {
    this.requests.push(`${verb} ${kind}`);
    return this.objects.filter((object) => object.kind === kind);
  }

  #store(verb, { kind }, object) {
    this.requests.push(`${verb} ${object.roleRef?.name ?? kind}`);
    const code = this.failures[object.roleRef?.name];
    if (code) throw new ApiError(code, `status ${code}`);
    return { ...object, kind, metadata: { ...object.metadata, resourceVersion: String(++this.#version) } };
  }

  watch(kind, _, emit) {
    if (kind.kind === this.unwatchable) return emit({ is: 'failed', problem: 'status 500' });
    emit({ is: 'listing' });
    for (const object of this.#all('watch', kind)) emit({ is: 'put', object });
    emit({ is: 'listed', version: String(this.#version) });
  }

  list = async (kind) => this.#all('list', kind);
  get = async (kind, ref) => this.#all('get', kind).find(({ metadata }) => keyOf(metadata) === keyOf(ref));
  patch = async (kind, live, changes) =>
    Object.assign(live, this.#store('patch', kind, { ...live, ...changes, metadata: live.metadata }));

  async create(kind, draft) {
    this.objects.push(this.#store('create', kind, draft));
    return this.objects.at(-1);
  }

  async remove(kind, live) {
    this.requests.push(`remove ${live.roleRef?.name ?? kind.kind}`);
    this.objects = this.objects.filter((object) => object !== live);
  }
}

function setUp(objects = released()) {
  const [hub, enqueued, work, waits, artifact] = [new FakeHub(objects), [], {}, [], { preview: () => ({}) }];
  const ending = childOf();
  onTestFinished(() => ending.abort());
  const queue = ({ name, run }) => {
    work[name] = run;
    return { add() {}, addAfter: () => waits.push(name) };
  };
  const ctx = {
    name: 'metrics',
    api: hub,
    hub: { addonApi: OWN_ADDON_API, namespace: 'own' },
    actor: { signal: ending.signal, queue },
    options: { artifacts: { load: async () => artifact } },
    warnings: { async give() {} },
    synced: true,
    installOn() {},
  };
  const agents = new AgentIdentities(ctx, (cluster) => enqueued.push(cluster));
  const ask = (roles, cluster = pushed) => {
    const hubPermissions = roles?.map((role) => ({
      type: 'CurrentCluster',
      currentCluster: role && { clusterRoleName: role },
    }));
    artifact.registration = roles ? [{ type: 'KubeClient', kubeClient: { hubPermissions } }] : [];
    return agents.register(addon, install, cluster);
  };
  return { hub, agents, ask, enqueued, waits, findStrays: work['find stray identities'], work };
}

describe("changing an agent's rights", () => {
  test('what the first release stored is recognised, and nothing is written', async () => {
    const { hub, ask } = setUp();
    expect([(await ask(['old'])).refusal, hub.writes]).toEqual([undefined, []]);
  });

  test('the old binding is deleted only after every new one is made', async () => {
    const { hub, ask } = setUp();
    await ask(['new', 'other']);
    expect(hub.writes).toEqual(['create new', 'create other', 'remove old']);
  });

  test.each([400, 403, 404, 422])('a %d is a problem, and the old role stays until it is over', async (code) => {
    const { hub, ask } = setUp();
    hub.failures = { new: code };
    expect((await ask(['new', 'other'])).refusal).toContain(`status ${code}`);
    expect(hub.roles).toEqual(['old', 'other']);
    hub.failures = {};
    expect([(await ask(['new', 'other'])).refusal, hub.roles]).toEqual([undefined, ['other', 'new']]);
  });

  test('an invalid permission is a problem, and the old role stays', async () => {
    const { hub, ask } = setUp();
    expect([(await ask([undefined])).refusal, hub.roles]).toEqual([expect.stringContaining('missing'), ['old']]);
  });

  test.each([409, 429, 500, 503])('a %d is thrown, and the old role stays', async (code) => {
    const { hub, ask } = setUp();
    hub.failures = { new: code };
    await expect(ask(['new'])).rejects.toMatchObject({ code });
    expect(hub.roles).toEqual(['old']);
  });

  test('a binding that is deleted just before it is patched is tried again, and is no problem', async () => {
    const { hub, ask } = setUp();
    await ask(['old']);
    hub.objects.pop().subjects = [];
    hub.failures = { old: 404 };
    await expect(ask(['old'])).rejects.toMatchObject({ routine: true });
  });

  test('a deleted binding that the cache still shows does not pass for a replacement', async () => {
    const { hub, ask } = setUp();
    await ask(['new']);
    hub.failures = { old: 403 };
    expect([(await ask(['old'])).refusal, hub.roles]).toEqual([expect.stringContaining('403'), ['new']]);
  });

  test("a refused revision's registrations are not published", async () => {
    const { hub, ask } = setUp([]);
    hub.failures = { new: 403 };
    const registrations = [{ type: 'customSigner' }];
    expect((await ask(['new'], withAgent)).amend({ registrations }).registrations).toBe(registrations);
  });

  test('trouble with signing is shown and tried again, and is no problem with a permission', async () => {
    const { hub, ask, waits } = setUp([]);
    hub.unwatchable = 'CertificateSigningRequest';
    const { refusal: problem, amend } = await ask(['new'], withAgent);
    expect([problem, waits]).toEqual([undefined, ['retry signing']]);
    expect(amend({}).conditions).toMatchObject([{ status: 'False', message: expect.stringContaining('signing') }]);
  });
});

describe('a role that is already bound', () => {
  const widened = {
    kind: 'ClusterRole',
    metadata: { name: 'old' },
    rules: [{ apiGroups: [''], resources: ['serviceaccounts/token'], verbs: ['create'] }],
  };

  test('it is unbound once it leads to credentials, though the template still asks for it', async () => {
    const { hub, ask, work } = setUp([...released(), widened]);
    expect((await ask(['old'])).refusal).toContain('may create serviceaccounts/token');
    expect((await work['review bindings']()).is).toBe('revisit');
    expect(hub.roles).toEqual([]);
  });

  test('it stays while roles cannot be read, and no other is bound', async () => {
    const { hub, ask, work } = setUp();
    const { get } = hub;
    hub.get = (kind, ref) => (kind.kind === 'ClusterRole' ? Promise.reject(new ApiError(403, 'no')) : get(kind, ref));
    expect((await ask(['new'])).refusal).toContain('Troupe may not get clusterroles');
    await work['review bindings']();
    expect(hub.roles).toEqual(['old']);
  });
});

describe('identities whose install has gone', () => {
  test('an add-on that never registered lists each kind once, and asks nothing for any cluster', async () => {
    const { hub, agents, ask, findStrays } = setUp([]);
    expect(await findStrays()).toEqual({ is: 'settled' });
    await ask(undefined);
    await agents.revoke('east');
    expect(hub.requests).toEqual(['list RoleBinding', 'list Role', 'list ServiceAccount']);
  });

  test('their cluster is enqueued for as long as they are there', async () => {
    const { enqueued, findStrays } = setUp();
    expect([(await findStrays()).is, (await findStrays()).is]).toEqual(['revisit', 'revisit']);
    expect(enqueued).toEqual(['east', 'east']);
  });

  test('they are deleted only when the hub itself has no install', async () => {
    const { hub, agents, findStrays } = setUp([...released(), { ...install, kind: 'ManagedClusterAddOn' }]);
    await findStrays();
    await agents.revoke('east');
    expect(hub.writes).toEqual([]);
    hub.objects.pop();
    await agents.revoke('east');
    expect(hub.objects).toEqual([]);
  });

  test('a new install that registers nothing does not inherit them', async () => {
    const { hub, ask, findStrays } = setUp();
    await findStrays();
    await ask(undefined);
    expect(hub.objects).toEqual([]);
  });
});
