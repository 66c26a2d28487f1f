import { labelsOf } from '../labels.js';
import { ADMIN_PORT } from '../spec/ports.js';
import type { ValidSeaweed, Worker } from '../spec/schema.js';
import type { Child } from './child.js';
import { flags } from './command.js';
import { dataPathOf, deploymentOf } from './components.js';
import { monitorsOf, serviceOf } from './network.js';
import { httpGet, type Server } from './pod.js';

export function workerChildren(seaweed: ValidSeaweed, worker: Worker): Child[] {
  const { replicas = 1, jobType = 'all', maxDetect, maxExecute, metricsPort, persistence } = worker;
  const workingDir = dataPathOf(worker);
  const claimName = workingDir && persistence?.existingClaim;
  const source = claimName ? { persistentVolumeClaim: { claimName } } : { emptyDir: {} };
  const subPath = persistence?.subPath || undefined;
  const server: Server = {
    name: `${seaweed.name}-worker`,
    component: 'worker',
    settings: worker,
    labels: labelsOf(seaweed.name, 'worker'),
    flags: [
      ...flags({ admin: `${seaweed.name}-admin:${ADMIN_PORT}`, workingDir }),
      ...flags({ jobType, maxDetect, maxExecute, metricsPort }),
      // weed keeps a worker's ID in its directory, so the admin would take the workers of one claim for one.
      ...(claimName ? ['-id=$(POD_NAME)'] : []),
    ],
    ports: { metrics: metricsPort },
    probeActions: metricsPort
      ? { readiness: httpGet('/ready', metricsPort), liveness: httpGet('/health', metricsPort) }
      : {},
    mounts: workingDir ? [{ name: 'worker-data', mountPath: workingDir, subPath, source }] : [],
  };
  // A new pod on another node could wait for ever for the claim that the old one holds.
  const extras = { strategy: claimName ? { type: 'Recreate' } : undefined };
  return [
    { ...deploymentOf(seaweed, server, replicas), extras },
    ...(metricsPort ? [serviceOf(server.name, server)] : []),
    ...monitorsOf(server),
  ];
}
