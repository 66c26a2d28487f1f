import { X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { issueCertificate } from '../../src/index.js';
import { balancerOf, drainJobOf } from '../../src/seaweed/render/jobs.js';
import { loadJobOf, saveJobOf } from '../../src/seaweed/render/migration.js';
import { adoptedState, holdAfterUpgrade } from '../../src/seaweed/security/adoption.js';
import { RELOAD_MS } from '../../src/seaweed/security/own-ca.js';
import { bundleIn, isTrusted } from '../../src/seaweed/security/pem.js';
import { configFilesOf } from '../../src/seaweed/security/plan.js';
import { stampOn } from '../../src/seaweed/security/pods.js';
import { SECTIONS, settingsOf, VERIFIERS } from '../../src/seaweed/security/settings.js';
import { obstacleTo } from '../../src/seaweed/security/switch.js';
import { readToml } from '../../src/seaweed/security/toml.js';
import { NOW, owner, running, stored } from '../support/seaweed-plan.js';
import { containerOf, rendered, scriptOf, seaweedOf } from '../support/seaweed.js';
import { ALL_KEYS, Planned, signing, TLS } from '../support/security.js';

const DAY_MS = 86_400_000;
const COMPONENTS = ['master', 'volume', 'filer', 's3'];
const filer = { replicas: 1 };
const leafIn = (files) => ({ certificate: files['tls.crt'], key: files['tls.key'] });
const accepts = (a, b) => isTrusted(leafIn(b), bundleIn(a['ca.crt']));
const canTalk = (a, b) => accepts(a, b) && accepts(b, a);

async function foreignSecret(lifetimeMs = 90 * DAY_MS) {
  const ca = await issueCertificate({ commonName: 'other', lifetimeMs: 900 * DAY_MS });
  const leaf = await issueCertificate({ commonName: 's', lifetimeMs, issuer: ca });
  return { 'ca.crt': ca.certificate, 'tls.crt': leaf.certificate, 'tls.key': leaf.key };
}

describe('the pods of a secured Seaweed', () => {
  const more = { filer, s3: {}, admin: {}, worker: { replicas: 1 } };

  test("have the SeaweedFS operator's mounts, flag and annotation", () => {
    const jwtSigning = { volumeWrite: true, filerRead: true, expiresAfterSeconds: { volumeWrite: 30, volumeRead: 5 } };
    const children = rendered({ ...more, ...TLS, securityConfig: { jwtSigning } });
    const workloads = Object.values(children).filter(({ template }) => template);
    expect(workloads).toHaveLength(6);
    for (const child of workloads) {
      expect(scriptOf(child)).toMatch(/weed -logtostderr=true -config_dir=\/etc\/sw-security [a-z]/);
      expect(child.template.metadata.annotations).toEqual({
        'seaweed.seaweedfs.com/jwt-signing': 'volumeWrite=30,filerRead',
      });
      expect(child.template.spec.volumes.slice(-2)).toEqual([
        { name: 'sw-security', secret: { secretName: 's-security-config' } },
        { name: 'sw-tls', secret: { secretName: 's-server-tls' } },
      ]);
    }
    expect(containerOf(children['StatefulSet s-filer']).livenessProbe.httpGet.path).toBe('/healthz');
  });

  test('include those of its Jobs, in which no weed runs without the keys', () => {
    const seaweed = seaweedOf({ filer, ...TLS });
    const jobs = [
      drainJobOf(seaweed, 's-volume', 0),
      balancerOf(seaweed, '@daily', false),
      saveJobOf(seaweed, 'a', [0]),
      loadJobOf(seaweed, 'a', 1),
    ];
    for (const job of jobs) {
      expect(scriptOf(job)).not.toMatch(/weed (?!-config_dir=|shell failed)/);
      expect(
        containerOf(job)
          .volumeMounts.slice(-2)
          .map(({ name }) => name),
      ).toEqual(['sw-security', 'sw-tls']);
    }
  });

  test.each(['/etc/sw-security', '/etc/sw-security/', '/etc/sw-tls/ca.crt'])(
    'cannot have %s hidden by a mount',
    (mountPath) => {
      expect(() => seaweedOf({ ...TLS, master: { volumeMounts: [{ name: 'own', mountPath }] } })).toThrow(
        /spec.master.volumeMounts: .* would hide/,
      );
    },
  );

  test('are told from plain ones by volumes that no spec can name', () => {
    const volumes = [{ name: 'sw-tls', secret: { secretName: 's-server-tls' } }];
    expect(() => seaweedOf({ master: { volumes } })).toThrow(/spec.master.volumes: the name sw-tls is taken/);
    const claim = { name: 'sw-tls', persistentVolumeClaim: { claimName: 'sw-tls' } };
    expect(stampOn({ spec: { volumes: [claim] } }).hasTls).toBe(false);
  });

  test('have a certificate for the names that they advertise', async () => {
    const group = { replicas: 1, rack: 'r', dataCenter: 'd' };
    const planned = await Planned.create({ ...TLS, filer });
    planned.changes = { ...planned.changes, volumeTopology: { east: group } };
    await planned.step({ hasSpecChanged: true });
    const leaf = new X509Certificate(planned.secrets.server['tls.crt']);
    const hosts = ['s-master-0.s-master-peer.ns', 's-volume-east-2.s-volume-east-peer.ns', 's-filer', 's-filer.ns.svc'];
    expect(hosts.filter((host) => !leaf.checkHost(host))).toEqual([]);
  });
});

describe('JWT keys', () => {
  const keysOf = (planned, template) =>
    readToml(planned.filesFor(template)['/etc/sw-security/security.toml'])?.keys ?? {};

  /** Takes steps, and checks each against every pod that could run during it: an old one, a crashed one and a new one. */
  async function follow(planned, steps = Infinity) {
    const unchecked = new Set();
    for (let i = 0; i < steps; i++) {
      const templates = COMPONENTS.map((component) => planned.templateOf(component));
      const old = templates.map((template) => keysOf(planned, template));
      if (!(await planned.step())) break;
      const pods = COMPONENTS.flatMap((component, at) =>
        [old[at], keysOf(planned, templates[at]), keysOf(planned, planned.templateOf(component))].map((keys) => ({
          component,
          keys,
        })),
      );
      for (const section of SECTIONS) {
        const verifiers = pods.filter(({ component }) => component === VERIFIERS[section]);
        const signers = pods.filter((pod) => !verifiers.includes(pod));
        for (const { keys } of verifiers) {
          if (!keys[section]) unchecked.add(section);
          else {
            expect(
              signers.filter((signer) => signer.keys[section] !== keys[section]),
              section,
            ).toEqual([]);
          }
        }
      }
    }
    return unchecked;
  }

  const subsets = [[], ...SECTIONS.map((section) => [section]), ['volumeRead', 'filerWrite'], SECTIONS];

  test.each([{}, TLS])(
    'go from some sections to others with no mismatch, and keep checking the rest (%j)',
    async (base) => {
      for (const [from, to] of subsets.flatMap((a) => subsets.map((b) => [a, b]))) {
        const planned = await Planned.create({ ...base, ...signing(...from) });
        const { keys } = planned.state;
        planned.changes = { ...base, ...signing(...to) };
        const unchecked = await follow(planned);
        const kept = from.filter((section) => to.includes(section));
        expect(
          kept.filter((section) => unchecked.has(section) || planned.state.keys[section] !== keys[section]),
        ).toEqual([]);
        expect([Object.keys(planned.state.keys), planned.state.unchecked]).toEqual([to, []]);
      }
    },
  );

  test.each([0, 1, 2, 3])('are rotated with no mismatch, though the spec changes after %i steps', async (steps) => {
    const planned = await Planned.create(signing('volumeWrite', 'filerRead'));
    const { keys } = planned.state;
    planned.requests = { keys: '1' };
    await follow(planned, steps);
    planned.changes = signing('volumeWrite', 'volumeRead');
    await follow(planned);
    expect(planned.state.keys.volumeWrite).not.toBe(keys.volumeWrite);
    expect(keysOf(planned, planned.templateOf('volume'))).toEqual(planned.state.keys);
  });

  test('take no step until every pod has the one before', async () => {
    const planned = await Planned.create(ALL_KEYS);
    planned.requests = { keys: '1' };
    await planned.step();
    expect(await planned.step({ isRolledOut: false })).toBe(false);
  });

  test('keep being checked while a broken pod would hold their rotation up', async () => {
    const planned = await Planned.create(ALL_KEYS);
    planned.requests = { keys: '1' };
    expect(await planned.step({ isReady: false })).toBe(false);
    expect(planned.plan.warning.reason).toBe('RotationWaiting');
    await planned.step();
    expect(planned.state.unchecked).toEqual(SECTIONS);
  });

  test('stay when the lifetime of tokens changes, or the annotation is removed', async () => {
    const planned = await Planned.create(signing('volumeWrite'));
    const { keys } = planned.state;
    planned.state.requests = { keys: '1' };
    planned.changes = {
      securityConfig: { jwtSigning: { volumeWrite: true, expiresAfterSeconds: { volumeWrite: 30 } } },
    };
    expect(await follow(planned)).not.toContain('volumeWrite');
    expect(planned.state).toMatchObject({ keys, lifetimes: { volumeWrite: 30 } });
  });
});

describe("Troupe's own CA", () => {
  /** Lets time pass, and returns each content that the pods' Secret has had. */
  async function history(planned, input) {
    const versions = [planned.secrets.server];
    while (await planned.step(input)) {
      versions.push(planned.secrets.server);
      planned.now += RELOAD_MS + 60_000;
    }
    return versions;
  }

  test('renews the certificate with a third of its lifetime left, and restarts no pod', async () => {
    const planned = await Planned.create(TLS);
    const [old, template] = [planned.secrets.server, planned.templateOf('master')];
    planned.now += 240 * DAY_MS;
    expect(await planned.step()).toBe(false);
    planned.now += 5 * DAY_MS;
    await planned.step();
    expect(planned.secrets.server['tls.key']).not.toBe(old['tls.key']);
    expect(canTalk(old, planned.secrets.server)).toBe(true);
    expect(planned.templateOf('master')).toEqual(template);
  });

  test('renews at once a certificate that is about to expire, however new it is', async () => {
    const planned = await Planned.create(TLS);
    const { server, ca } = planned.secrets;
    const { certificate, key } = await issueCertificate({ commonName: 's', lifetimeMs: DAY_MS, issuer: leafIn(ca) });
    planned.secrets.server = { ...server, 'tls.crt': certificate, 'tls.key': key };
    expect([await planned.step(), await planned.step()]).toEqual([true, false]);
  });

  test.each([false, true])(
    'is replaced in steps of which neighbours trust each other (restarts: %s)',
    async (mayRestart) => {
      const planned = await Planned.create(TLS);
      planned.requests = { certificates: '1' };
      const versions = await history(planned, { mayRestart });
      expect(versions.slice(1).every((each, i) => canTalk(each, versions[i]))).toBe(true);
      expect(accepts(versions.at(-1), versions[0])).toBe(false);
      expect(planned.state.revisions).toEqual({ epoch: 0, certificates: mayRestart ? 3 : 0, keys: 0 });
    },
  );

  test('waits for weed to reload, and again if the Secret had to be repaired', async () => {
    const planned = await Planned.create(TLS);
    const old = planned.secrets.server;
    planned.requests = { certificates: '1' };
    await planned.step();
    planned.now += RELOAD_MS - 1;
    expect(await planned.step()).toBe(false);
    planned.now += RELOAD_MS;
    planned.secrets.server = old;
    await planned.step();
    expect(planned.state.authority.is).toBe('trusting');
    planned.now += RELOAD_MS - 1;
    expect(await planned.step()).toBe(false);
  });

  test('is replaced by itself long before it expires', async () => {
    const planned = await Planned.create(TLS);
    planned.now += 7 * 365 * DAY_MS;
    await planned.step();
    expect(planned.state.authority.is).toBe('trusting');
  });

  const asSaved = { clean: (text) => text, 'with a BOM and CRLF': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}` };

  test.each(Object.entries(asSaved))('rotates to a CA that a user has put in its Secret, %s', async (_, saved) => {
    const planned = await Planned.create(TLS);
    const own = await issueCertificate({ commonName: 'own', lifetimeMs: 900 * DAY_MS });
    planned.secrets.ca = { 'tls.crt': saved(own.certificate), 'tls.key': saved(own.key) };
    expect((await history(planned)).at(-1)['ca.crt']).toBe(own.certificate);
  });

  test('keeps a certificate that came without the key of its CA, and replaces that CA with an overlap when it is due', async () => {
    const planned = await Planned.create(TLS);
    const server = await foreignSecret();
    Object.assign(planned, { state: { ...planned.state, authority: undefined }, secrets: { server } });
    expect(await history(planned)).toEqual([server, server]);
    planned.now += 61 * DAY_MS;
    const versions = await history(planned);
    expect(versions.slice(1).every((each, i) => canTalk(each, versions[i]))).toBe(true);
    expect(accepts(versions.at(-1), server)).toBe(false);
  });

  test('restarts all pods at once when every copy of it is lost', async () => {
    const planned = await Planned.create(TLS);
    Object.assign(planned, { state: { ...planned.state, authority: undefined }, secrets: {} });
    await planned.step();
    expect(planned.state).toMatchObject({ rollout: 'atOnce', revisions: { epoch: 1 } });
  });
});

describe('with cert-manager', () => {
  const input = { issuance: { is: 'certManager' } };

  test('running pods are switched to TLS only when the Secret has what weed needs', async () => {
    const planned = await Planned.create({});
    const server = await foreignSecret();
    Object.assign(planned, { changes: TLS, secrets: { server: { ...server, 'ca.crt': undefined } } });
    await planned.step(input);
    expect(planned.plan).toMatchObject({
      state: { hasTls: false },
      blocker: { message: expect.stringMatching(/no ca.crt/) },
    });
    planned.secrets.server = server;
    await planned.step(input);
    expect(planned.state.hasTls).toBe(true);
  });

  test('pods restart at once for a certificate that they would not trust, and not for a renewed one', async () => {
    const planned = await Planned.create(TLS);
    await planned.step(input);
    expect(planned.state.rollout).toBeUndefined();
    planned.secrets.server = await foreignSecret();
    await planned.step(input);
    expect(planned.state.rollout).toBe('atOnce');
  });
});

describe('a take-over', () => {
  const grpc = ['volume', 'master', 'filer', 'client'].map(
    (name) => `[grpc.${name}]\ncert = "/etc/sw-tls/tls.crt"\nkey  = "/etc/sw-tls/tls.key"`,
  );
  const toml = ['[jwt.signing]\nkey = "theirs"', '[grpc]\nca = "/etc/sw-tls/ca.crt"', ...grpc].join('\n');
  const spec = { ...TLS, ...signing('volumeWrite') };

  function adopted(deployed, text) {
    const master = stored(rendered(deployed)['StatefulSet s-master']);
    delete master.metadata.labels['troupe.dev/template'];
    return adoptedState(owner, settingsOf(spec), [master], readToml(text));
  }

  test('rewrites a file that weed would skip for its byte order mark, with the same keys', () => {
    const text = `\uFEFF${toml.replaceAll('\n', '\r\n')}`;
    const written = configFilesOf(adopted(spec, text), { 'security.toml': text }, false)['security.toml'];
    expect(written).not.toContain('\uFEFF');
    expect(readToml(written)).toMatchObject({ keys: { volumeWrite: 'theirs' }, hasTls: true, securesGateways: true });
  });

  test.each([toml, toml.replaceAll('\n', '\r\n')])(
    "keeps the file, and adds the gateways' TLS when the spec changes",
    (text) => {
      const [state, live] = [adopted(spec, text), { 'security.toml': text }];
      expect(configFilesOf(state, live, false)).toEqual(live);
      expect(readToml(configFilesOf(state, live, true)['security.toml'])).toMatchObject({
        keys: { volumeWrite: 'theirs' },
        securesGateways: true,
      });
    },
  );

  test('holds pods that the SeaweedFS operator left in plain text', () => {
    expect(adopted(signing('volumeWrite'), toml)).toMatchObject({ hasTls: false, heldAt: 1 });
  });

  test('restarts all pods at once if their keys are stored nowhere', () => {
    expect(adopted(spec, '[damaged')).toMatchObject({
      rollout: 'atOnce',
      unchecked: [],
      keys: { volumeWrite: expect.any(String) },
    });
  });
});

describe('a spec that an earlier Troupe refused', () => {
  function holdOf(deployed, { isTheirs, observedGeneration = 2, ...metadata } = {}) {
    const servers = deployed ? [stored(rendered(deployed)['StatefulSet s-master'])] : [];
    if (isTheirs) delete servers[0].metadata.labels['troupe.dev/template'];
    const conditions = [{ type: 'Ready', reason: 'SecurityUnsupported', observedGeneration: 2 }];
    const seaweed = { metadata: { generation: 2, ...metadata }, status: { observedGeneration, conditions } };
    return holdAfterUpgrade(seaweed, servers)?.reason;
  }

  test.each([
    ['plain pods', {}, {}],
    ["the operator's plain pods", {}, { isTheirs: true }],
    ['pods that the operator secured after Troupe had run them', TLS, {}],
    ['pods that may be of an older spec', TLS, { isTheirs: true, observedGeneration: 1 }],
  ])('waits rather than restart %s', (_, deployed, options) => {
    expect(holdOf(deployed, options)).toBe('UpgradedUnsecured');
  });

  test.each([
    ['there are no pods', undefined, {}],
    ['the operator has secured the pods', TLS, { isTheirs: true }],
    ['it has been edited', {}, { generation: 3 }],
    ['a rotation is asked for', {}, { annotations: { 'troupe.dev/rotate-jwt-keys': '1' } }],
  ])('is applied if %s', (_, deployed, options) => {
    expect(holdOf(deployed, options)).toBeUndefined();
  });
});

describe('a switch of TLS', () => {
  const obstacle = (now, next) => obstacleTo(seaweedOf({ filer: next }), running({ filer: now }), NOW);
  const withClaim = (enabled) => ({ ...filer, persistence: { enabled } });

  test('that has to wait restarts no pod for keys meanwhile', async () => {
    const planned = await Planned.create({});
    planned.changes = { ...TLS, ...ALL_KEYS };
    await planned.step({ obstacle: { reason: 'SwitchWaiting' } });
    expect(planned.state).toMatchObject({ hasTls: false, unchecked: [], rollout: undefined });
    await planned.step();
    expect(planned.state).toMatchObject({ hasTls: true, unchecked: [], rollout: 'atOnce' });
    expect(Object.keys(planned.state.keys)).toEqual(SECTIONS);
  });

  test('waits for a filer without a claim, which is migrated first unless its user forbids a claim', () => {
    expect(obstacle(withClaim(true), withClaim(true))).toBeUndefined();
    expect(obstacle(filer, filer).seaweed.spec.filer.annotations).toHaveProperty(['troupe.dev/awaits-tls-switch']);
    expect(obstacle(withClaim(false), withClaim(false)).message).toMatch(/Set spec.filer.persistence.enabled/);
  });
});
