import { digestOf, type Draft } from '../../index.js';
import { Jobs } from '../kinds.js';
import { labelsOf } from '../labels.js';
import type { Persistence, ValidSeaweed } from '../spec/schema.js';
import { type Child, type Fields, ordinals } from './child.js';
import { claimOf } from './components.js';
import { jobSpecOf } from './jobs.js';
import { loadScriptOf, READY_FILE, SAVE_PATH, saveScriptOf } from './migration-scripts.js';

export const SAVE = 'filer-save';
export const LOAD = 'filer-load';
/** With the longest name of a Seaweed, a Job's name then has the 63 characters that fit in a label. */
const DIGEST_LENGTH = 6;

export const saveClaimNameOf = ({ name }: Pick<ValidSeaweed, 'name'>): string => `${name}-${SAVE}`;

/** It has no owner, so a save outlives its Seaweed. */
export function saveClaimOf(seaweed: ValidSeaweed, { storageClassName, resources }: Persistence): Draft {
  const name = saveClaimNameOf(seaweed);
  const { spec } = claimOf(name, { storageClassName, resources });
  return { metadata: { name, namespace: seaweed.namespace, labels: labelsOf(seaweed.name, SAVE) }, spec };
}

/** A Job's template is immutable, so its name includes a hash of its inputs, and a change creates a new Job. */
function jobOf(seaweed: ValidSeaweed, component: string, script: string, container: Fields = {}): Child {
  const { filer, master } = seaweed.spec;
  const immutable = jobSpecOf(seaweed, component, script, {
    basedOn: filer ?? master,
    // Both open a LevelDB store, whose caches alone can take 400 MB.
    memoryLimit: '2Gi',
    container,
    mounts: [
      {
        name: 'save',
        mountPath: SAVE_PATH,
        source: { persistentVolumeClaim: { claimName: saveClaimNameOf(seaweed) } },
      },
      { name: 'tmp', mountPath: '/tmp', source: { emptyDir: {} } },
    ],
  });
  const name = `${seaweed.name}-${component}-${digestOf([immutable, filer]).slice(0, DIGEST_LENGTH)}`;
  return { kind: Jobs, name, labels: labelsOf(seaweed.name, component), fields: {}, immutable };
}

/** Its pod is ready when the save is complete, and it ends when the first of the `sources` has stopped. */
export function saveJobOf(seaweed: ValidSeaweed, id: string, sources: readonly number[]): Child {
  const readinessProbe = { exec: { command: ['test', '-e', READY_FILE] }, periodSeconds: 2, timeoutSeconds: 5 };
  return jobOf(seaweed, SAVE, saveScriptOf(seaweed, id, sources), { readinessProbe });
}

export function loadJobOf(seaweed: ValidSeaweed, id: string, replicas: number): Child {
  return jobOf(seaweed, LOAD, loadScriptOf(seaweed, id, ordinals(replicas)));
}
