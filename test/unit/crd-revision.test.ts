import { expect, test } from 'vitest';
import { CUSTOM_KINDS } from '../../src/actors/singleton/crds.js';
import { Charts } from '../../src/resources/chart.js';
import { CRD_REVISION, crdOf } from '../../src/resources/crd.js';
import { digestOf } from '../../src/resources/hash.js';
import { Notifiers } from '../../src/resources/notifier.js';
import { WorkSets } from '../../src/resources/ocm/work-set.js';
import { Overrides } from '../../src/resources/override.js';
import { Sources } from '../../src/resources/source.js';
import { ApiTokens } from '../../src/resources/tokens.js';
import { SEAWEED_KINDS } from '../../src/seaweed/s3/kinds.js';

/** The digest of the CRDs at each revision, from 1 on. Add to it, and never change an entry that has been released. */
const DIGESTS = [
  'deafa6e251f3464d',
  'e13480e0b7502416',
  '50d4aedd9e55e74b',
  'fcf5e7b97fe51655',
  '9456a95221a4e505',
  '1d0b54d1bce3ac2d',
  'cc1194018a7e690e',
];

test('a generated CRD does not change unless CRD_REVISION is raised', () => {
  const digest = digestOf(
    [...CUSTOM_KINDS, Charts, Sources, Overrides, Notifiers, WorkSets, ApiTokens, ...SEAWEED_KINDS].map(
      (kind) => crdOf(kind).spec,
    ),
  );
  const advice = 'a hub keeps its old CRDs unless CRD_REVISION is raised: raise it, and add the new digest to DIGESTS';
  expect({ revision: CRD_REVISION, digest }, advice).toEqual({ revision: DIGESTS.length, digest: DIGESTS.at(-1) });
});
