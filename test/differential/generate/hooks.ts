import { anyOf, Choice, dealt, maybe, oneOf, type Tree } from './choices.js';

const EVENTS = ['install', 'upgrade', 'rollback', 'delete'].flatMap((event) => [`pre-${event}`, `post-${event}`]);
const podSpec = { restartPolicy: 'Never', containers: [{ name: 'main', image: 'hook:1' }] };

const hook = (apiVersion: string, kind: string, name: string, namespace: string): Record<string, Tree> => ({
  apiVersion,
  kind,
  metadata: {
    name,
    namespace,
    annotations: {
      'helm.sh/hook': new Choice(({ dice }) => dealt(dice, [...EVENTS, 'test'], dice.between(1, 6)).join()),
      'helm.sh/hook-weight': oneOf(undefined, '-1', '0', '2', '10'),
      'helm.sh/hook-delete-policy': oneOf(undefined, 'before-hook-creation', 'before-hook-creation, hook-succeeded'),
    },
  },
});

export const hooks = (namespace: string): Tree =>
  anyOf(
    { ...hook('v1', 'ConfigMap', 'hook-b', namespace), data: maybe({ a: oneOf('1', '2') }) },
    hook('v1', 'Secret', 'hook-b', namespace),
    hook('v1', 'ServiceAccount', 'hook-b', namespace),
    { ...hook('batch/v1', 'Job', 'hook-b', namespace), spec: { template: { spec: podSpec } } },
    { ...hook('v1', 'Pod', 'hook-a', namespace), spec: podSpec },
  );
