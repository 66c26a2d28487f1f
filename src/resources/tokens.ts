import { z } from 'zod';
import { integer, list, text, timestamp } from './fields.js';
import type { Access } from './identity.js';
import { AGE, customKind, type ObjectOf } from './kind.js';

/**
 * Whoever can write one of these can be anyone. So it is not a Secret, which those who register clusters write, and it
 * has no namespace and a group of its own, which no role covers by accident.
 */
export const ApiTokens = customKind({
  group: 'auth.troupe.dev',
  versions: ['v1'],
  kind: 'APIToken',
  plural: 'apitokens',
  namespaced: false,
  optional: true,
  description: "The hash of a token for Troupe's API. The right to write one is the right to impersonate anyone.",
  columns: [
    { name: 'User', type: 'string', jsonPath: '.spec.user' },
    { name: 'Cluster', type: 'string', jsonPath: '.spec.cluster' },
    { name: 'Expires', type: 'string', jsonPath: '.spec.expiresAt' },
    { name: 'Description', type: 'string', jsonPath: '.spec.description' },
    AGE,
  ],
  body: {
    spec: z
      .object({
        version: integer,
        sha256: z.string(),
        expiresAt: timestamp,
        user: z.string(),
        uid: text,
        groups: list(z.string()),
        extra: z.record(z.string(), z.array(z.string())).optional(),
        cluster: text,
        parents: list(z.string()),
        description: text,
      })
      .meta({ 'x-kubernetes-validations': [{ rule: 'self == oldSelf', message: 'a token cannot be changed' }] }),
  },
});

/**
 * The right to make an API token that outlives one's hub token. The hub stores no such resource, so it allows nothing
 * else, and a role for all of `troupe.dev` does not cover it.
 */
export const LONG_LIVED_TOKENS: Access = { verb: 'create', group: ApiTokens.group, resource: 'longlivedtokens' };

export type ApiToken = ObjectOf<typeof ApiTokens>;
