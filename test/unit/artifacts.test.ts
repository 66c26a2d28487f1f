import { expect, test } from 'vitest';
import { hashOf } from '../../src/resources/hash.js';
import { Artifacts } from '../../src/sources/artifacts.js';
import { Revisions } from '../../src/sources/revisions.js';
import { templateSource } from '../../src/sources/template/source.js';

test('a revision whose config has no hash yet is not taken for the one without a config', async () => {
  const secrets = new Map();
  const api = {
    get: async (_, { name }) => secrets.get(name),
    create: async (_, secret) => secrets.set(secret.metadata.name, secret),
  };
  const artifacts = new Artifacts(new Revisions(api, 'troupe-system'), [templateSource]);
  const content = { spec: { addonName: 'web', agentSpec: {} } };
  await artifacts.revisions.save(api, 'web', content);
  const template = hashOf(content);

  expect(await artifacts.load('web', { template })).toBeDefined();
  expect(await artifacts.load('web', { template, config: '' })).toBeUndefined();
});
