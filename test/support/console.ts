import { afterAll, beforeAll, expect } from 'vitest';
import { launchBrowser, openPage } from './browser.js';
import * as o from './objects.js';

const RBAC = 'rbac.authorization.k8s.io/v1';

export const MARKUP = '<img src=x onerror=alert(1)>';

export const go = (page, route) => page.goto(`${page.url().split('#')[0]}#/${route}`);
export const sees = (scope, text) => scope.getByText(text).first().waitFor();
export const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
export const cell = (page, says) => page.getByRole('gridcell', { name: says });

/** A browser for the tests of one file or `describe`, and the steps that they take on its fleet. */
export function useConsole(fleet) {
  let browser;
  beforeAll(async () => void (browser = await launchBrowser()));
  afterAll(() => browser?.close());

  return {
    /** Signs in by a link. The test fails if the page crashes, breaks its policy or calls another host. */
    async signIn({ onTestFinished }, { token = fleet.lab.adminToken, replica = fleet.replicas[0], ...options } = {}) {
      const { page, complaints } = await openPage(browser, `${replica.url}/#token=${token}`, options);
      onTestFinished(async () => {
        await page.context().close();
        expect(complaints).toEqual([]);
      });
      await page.getByRole('navigation').waitFor();
      return page;
    },

    /** Publishes an add-on to `count` clusters that are named after it, and waits until it is ready. */
    async rollOut(name, count, options) {
      const clusters = Array.from({ length: count }, (_, i) => `${name}-${i}`);
      await fleet.register(name, clusters, fleet.hub);
      await fleet.publish(name, [o.marker(name)], options);
      await fleet.available(name, clusters);
      await fleet.hub.expectCondition(o.addon(name), 'Ready');
      return clusters;
    },

    annotate: (name, annotations) => fleet.hub.patch(o.addon(name), { metadata: { annotations } }),
    annotationsOf: async (name) => (await fleet.hub.get(o.addon(name))).metadata.annotations,
    publish: (name, version) => fleet.hub.put(o.template(name, [o.marker(name, version)])),

    /** The token of a new ServiceAccount, which has no rights yet. */
    async accountToken(name) {
      await fleet.hub.put(o.manifest('v1', 'ServiceAccount', `default/${name}`));
      return (await fleet.hub.api.requestToken({ namespace: 'default', name }, 3600)).token;
    },

    /** Lets that ServiceAccount read the fleet. */
    letRead(name) {
      return fleet.hub.put(
        o.manifest(RBAC, 'ClusterRole', name, {
          rules: [{ apiGroups: [o.ADDON, o.CLUSTER], resources: ['*'], verbs: ['get', 'list', 'watch'] }],
        }),
        o.manifest(RBAC, 'ClusterRoleBinding', name, {
          roleRef: { kind: 'ClusterRole', name },
          subjects: [{ kind: 'ServiceAccount', name, namespace: 'default' }],
        }),
      );
    },
  };
}
