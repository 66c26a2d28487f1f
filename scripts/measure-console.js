// Measures the console's matrix against a real API server. Usage: npm run bench:console [CLUSTERS] [ADD-ONS]
/* global document, performance, requestAnimationFrame */
import pLimit from 'p-limit';
import { Lab } from '../src/cli/dev/lab.js';
import { locatePrograms } from '../src/cli/dev/programs.js';
import { Namespaces } from '../src/resources/core.js';
import { crdOf } from '../src/resources/crd.js';
import { Addons, Installs } from '../src/resources/ocm/addon.js';
import { ManagedClusters } from '../src/resources/ocm/cluster.js';
import { packageFile } from '../src/system/package-file.js';
import { launchBrowser, openPage } from '../test/support/browser.js';

const [clusters = 5000, addons = 4] = process.argv.slice(2).map(Number);
const named = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);

function inTurn(concurrency, items, work) {
  const limit = pLimit(concurrency);
  return Promise.all(items.map((item, index) => limit(work, item, index)));
}

function statusOf(isWell) {
  const stated = (type, status, reason) => ({
    type,
    status,
    reason,
    message: reason,
    lastTransitionTime: '2020-01-01T00:00:00Z',
  });
  return {
    conditions: [
      stated('Configured', 'True', 'ConfigurationsConfigured'),
      stated('ManifestApplied', 'True', 'AddonManifestApplied'),
      stated('Available', 'True', 'Healthy'),
      stated('Progressing', 'False', isWell ? 'Completed' : 'Failed'),
    ],
    configReferences: [
      { group: Addons.group, resource: 'addontemplates', desiredConfig: { name: 'v1', specHash: 'a' } },
    ],
  };
}

/** No controller runs, and the CRDs have no status subresource, so that each object takes one write. */
async function fill(hub) {
  for (const kind of [ManagedClusters, Addons, Installs]) {
    const crd = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', ...crdOf(kind) };
    for (const version of crd.spec.versions) delete version.subresources;
    await hub.kubectl(['replace', '-f', '-'], JSON.stringify(crd));
  }
  for (const name of named('addon', addons)) await hub.api.create(Addons, { metadata: { name }, spec: {} });
  const installs = await inTurn(32, named('cluster', clusters), async (namespace, index) => {
    for (const kind of [Namespaces, ManagedClusters]) await hub.api.create(kind, { metadata: { name: namespace } });
    const create = (name) =>
      hub.api.create(Installs, { metadata: { name, namespace }, spec: {}, status: statusOf(index % 50 > 0) });
    return Promise.all(named('addon', addons).map(create));
  });
  return installs.flat();
}

async function timed(what, work) {
  const began = performance.now();
  await work();
  console.log(`${what}: ${Math.round(performance.now() - began)} ms`);
}

/** Scrolls five rows a frame, and gives the time between frames. */
async function scroll() {
  const [grid, gaps] = [document.querySelector('[role=grid]'), []];
  for (let last = await new Promise(requestAnimationFrame); gaps.length < 300;) {
    grid.scrollTop += 160;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  const at = (share) => gaps.sort((a, b) => a - b)[Math.floor(share * (gaps.length - 1))].toFixed(1);
  return `frames ${at(0.5)} ms (median), ${at(0.95)} ms (95%), ${grid.querySelectorAll('[role=row]').length} rows drawn`;
}

const lab = new Lab(locatePrograms(console.log), [process.execPath, packageFile('dist/cli/main.js')]);
const browser = await launchBrowser();
try {
  const hub = await lab.startApiServer('hub');
  const installer = await lab.ready(await lab.startReplica('installer', hub, []));
  await installer.child.stop();
  let installs;
  await timed(`Writing ${clusters} clusters with ${addons} add-ons each`, async () => (installs = await fill(hub)));
  const replica = await lab.ready(await lab.startReplica('replica', hub, ['--api-only']));

  const { page } = await openPage(browser, `${replica.url}/console/#token=${lab.adminToken}`);
  const drawn = () => page.getByRole('gridcell').first().waitFor();
  await timed('First view, for which the replica lists the hub', drawn);
  await timed('Reload', () => page.reload().then(drawn));
  console.log(`Scrolling: ${await page.evaluate(scroll)}`);

  const changes = inTurn(1, installs.slice(-1000), (live) =>
    hub.api.patch(Installs, live, { status: statusOf(false) }),
  );
  console.log(`Scrolling while installs change: ${await page.evaluate(scroll)}`);
  await changes;
  await timed('Search', async () => {
    await page.getByRole('searchbox').fill(`cluster-${clusters - 1}`);
    await page.getByText(/^1 of /).waitFor();
  });
} finally {
  await browser.close();
  await lab.close();
}
