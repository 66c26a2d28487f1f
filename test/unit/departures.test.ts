import { expect, test, vi } from 'vitest';
import { Departures } from '../../src/actors/addon/departures.js';
import { Installs } from '../../src/resources/ocm/addon.js';
import { cluster, DELETED, install, observed, stored } from '../support/observed.js';

const cached = install(DELETED);
const withAgent = cluster({ annotations: { 'troupe.dev/delivery': undefined } });

test.for([
  ['is still held', cached, 1],
  ['is gone', undefined, 0],
  ['is held only by somebody else', install({ ...DELETED, finalizers: ['example.com/other'] }), 0],
  ['has been made again', stored(install(), 'another-uid'), 0],
])('a late watch runs hooks only for an install that awaits them: on the hub it %s', async ([, live, runs]) => {
  const api = { get: async () => live, patch: async () => undefined };
  const ctx = {
    api,
    hub: { addonApi: { installs: Installs } },
    options: { hookDeadlineMs: 1000 },
    reports: new Map(),
  };
  const works = {
    runHooks: vi.fn(async () => undefined),
    remove: vi.fn(),
    removal: { beforeUninstalling: () => ({}) },
  };
  const departures = new Departures({ ctx, works, agents: { revoke: vi.fn() } });
  await departures.withdraw(observed({ view: 'unselected', cluster: withAgent, install: cached }));
  expect(works.runHooks).toHaveBeenCalledTimes(runs);
  expect(works.remove).toHaveBeenCalledTimes(runs);
});
