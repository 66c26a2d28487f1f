import { CUSTOM_KINDS } from '../../src/actors/singleton/crds.js';
import { Charts } from '../../src/resources/chart.js';
import { resourceNameOf } from '../../src/resources/kind.js';
import { Notifiers } from '../../src/resources/notifier.js';
import { WorkSets } from '../../src/resources/ocm/work-set.js';
import { Overrides } from '../../src/resources/override.js';
import { Sources } from '../../src/resources/source.js';
import { ApiTokens } from '../../src/resources/tokens.js';
import { SEAWEED_KINDS } from '../../src/seaweed/s3/kinds.js';

/** The names of the CRDs that `troupe run` installs by default, in order. */
export const CRD_NAMES = [...CUSTOM_KINDS, Charts, Sources, Overrides, Notifiers, WorkSets, ApiTokens, ...SEAWEED_KINDS]
  .map(resourceNameOf)
  .sort();
