// Keeps a ConfigMap beside each Greeting. Run it with `node greeter.js`; with REDIS_URL set, run as many as you like.
import {
  actorPerObject,
  builtInKind,
  controllerReference,
  createServer,
  customKind,
  settled,
  settleStatus,
} from 'troupe';
import { z } from 'zod';

const Greetings = customKind({
  group: 'example.com',
  versions: ['v1'],
  kind: 'Greeting',
  plural: 'greetings',
  namespaced: true,
  description: 'Someone to greet.',
  body: { spec: z.object({ who: z.string().min(1) }), status: z.object({ said: z.string().optional() }).optional() },
});
const ConfigMaps = builtInKind(
  { group: '', version: 'v1', kind: 'ConfigMap', plural: 'configmaps', namespaced: true },
  { data: z.record(z.string(), z.string()).optional() },
);

async function reconcile(greeting, hub) {
  const { name, namespace } = greeting.metadata;
  const said = `Hello, ${greeting.spec.who}`;
  const live = await hub.get(ConfigMaps, { name, namespace });
  if (live?.data?.said !== said) {
    const ownerReferences = [controllerReference(Greetings, greeting)];
    await hub.apply(ConfigMaps, { metadata: { name, namespace, ownerReferences }, data: { said } }, live);
  }
  await settleStatus(hub, Greetings, greeting, { said });
  return settled;
}

const server = createServer({
  name: 'greeter',
  redis: process.env.REDIS_URL ? { url: process.env.REDIS_URL } : undefined,
  schemas: [Greetings],
  actors: [actorPerObject({ kind: Greetings, owns: [ConfigMaps], reconcile })],
});
await server.start();
for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.stop());
