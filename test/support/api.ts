import { once } from 'node:events';
import { WebSocket } from 'ws';
import * as o from './objects.js';

const RBAC = 'rbac.authorization.k8s.io';

/** Calls an API as the bearer of a token. Objects are sent as JSON, and JSON replies are parsed. */
export function clientOf(base, token) {
  const call = async (method, path, body, headers = {}) => {
    const reply = await fetch(path.startsWith('/') ? base + path : path, {
      method,
      headers: { ...(token && { authorization: `Bearer ${token}` }), 'content-type': 'application/json', ...headers },
      body: typeof body === 'object' ? JSON.stringify(body) : body,
    });
    const text = await reply.text();
    const isJson = reply.headers.get('content-type')?.includes('json');
    return { status: reply.status, headers: reply.headers, body: isJson ? JSON.parse(text) : text };
  };
  const methods = ['get', 'post', 'put', 'patch', 'delete'];
  return {
    token,
    ...Object.fromEntries(methods.map((method) => [method, (...rest) => call(method.toUpperCase(), ...rest)])),

    /** Opens a subscription as a browser must. A refusal rejects with its status. */
    async subscribe(query) {
      const carrier = `base64url.bearer.authorization.k8s.io.${Buffer.from(token).toString('base64url')}`;
      const socket = new WebSocket(`${base.replace('http', 'ws')}/v1/subscribe?${query}`, ['troupe.v1', carrier]);
      const events = [];
      socket.on('message', (frame) => events.push(JSON.parse(frame)));
      const closed = new Promise((resolve) => socket.on('close', (code, why) => resolve(`${code} ${why}`)));
      await once(socket, 'open');
      const changes = () => events.filter(({ name }) => name !== 'ping').map(({ name, data }) => `${name} ${data.id}`);
      return { socket, events, changes, closed };
    },
  };
}

export const serviceAccount = (name) => o.manifest('v1', 'ServiceAccount', `default/${name}`);

/** A role and its binding for a ServiceAccount, in one namespace or in all. */
export function grant(name, rules, namespace) {
  const [kind, key] = namespace ? ['Role', `${namespace}/${name}`] : ['ClusterRole', name];
  const subjects = [{ kind: 'ServiceAccount', name, namespace: 'default' }];
  return [
    o.manifest(`${RBAC}/v1`, kind, key, { rules }),
    o.manifest(`${RBAC}/v1`, `${kind}Binding`, key, { roleRef: { apiGroup: RBAC, kind, name }, subjects }),
  ];
}

/** Makes a ServiceAccount with these rights, and resolves with a hub token for it. */
export async function hubTokenOf(hub, name, ...rights) {
  await hub.put(...rights, serviceAccount(name));
  return (await hub.api.requestToken({ name, namespace: 'default' }, 3600)).token;
}
