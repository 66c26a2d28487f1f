import { createOwnToken, listTokens, revokeToken, type TokenSummary } from '../../api/identity/tokens.js';
import { hasCode } from '../../kube/api.js';
import { servedKind } from '../../operations/addon-controls.js';
import { assertProxyAccess, proxyKubeconfig } from '../../operations/proxy-kubeconfig.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import type { Values } from '../flags.js';
import { age, ageOf, type Column, print, remark, show, showTable } from '../output.js';
import type { KUBECONFIG, SHOW, TOKEN } from './flags.js';
import { type HubFlags, open } from './session.js';

const COLUMNS: readonly Column<TokenSummary>[] = [
  { title: 'ID', cell: ({ id }) => id },
  { title: 'USER', cell: ({ user }) => user },
  { title: 'GROUPS', cell: ({ groups }) => groups.join(), wide: true },
  { title: 'CLUSTER', cell: ({ cluster }) => cluster },
  { title: 'AGE', cell: ({ createdAt }) => ageOf(createdAt) },
  { title: 'EXPIRES IN', cell: ({ expiresAt }) => age(Date.parse(expiresAt) - Date.now()) },
  { title: 'DESCRIPTION', cell: ({ description }) => description },
];

function forAdministrators(error: unknown): never {
  if (!hasCode(error, 403)) throw error;
  throw new Error("only the hub's administrators may handle tokens this way; others use /v1/tokens of Troupe's API", {
    cause: error,
  });
}

export async function create({ ttl, cluster, description, ...flags }: Values<typeof TOKEN>): Promise<void> {
  const made = await createOwnToken((await open(flags)).writer, { ttl, cluster, description }).catch(forAdministrators);
  await show(flags.output, made, () => [made.token]);
  remark(`The token ${made.id} stands for ${made.user} until ${made.expiresAt}. It cannot be shown again.`);
}

export async function list(flags: Values<typeof SHOW>): Promise<void> {
  const tokens = await listTokens((await open(flags)).reader).catch(forAdministrators);
  await showTable(flags.output, tokens, COLUMNS, 'There are no tokens.');
}

export async function revoke(flags: HubFlags, given: string): Promise<void> {
  // Whoever has found a leaked token has the whole of it, which must not be repeated.
  const id = /^trp_([0-9a-f]+)_/.exec(given)?.[1] ?? given;
  const existed = await revokeToken((await open(flags)).writer, id).catch(forAdministrators);
  if (!existed) throw new Error('there is no such token: troupe token list shows the ids');
  print([`The token ${id} is revoked.`]);
}

export async function kubeconfig(flags: Values<typeof KUBECONFIG>, name: string): Promise<void> {
  const { server, ca, ttl, token } = flags;
  if (!server) throw new Error("give --server, the https URL of Troupe's API");
  const access = { clusters: [name], server, certificateAuthority: ca?.toString() };
  assertProxyAccess(access);
  if (token !== undefined) {
    process.stdout.write(proxyKubeconfig({ ...access, token }));
    return;
  }
  const { writer } = await open(flags);
  if (!(await writer.get(await servedKind(writer, ManagedClusters), { name }))) {
    throw new Error(`there is no cluster "${name}"`);
  }
  const description = `kubeconfig for ${name}`;
  const made = await createOwnToken(writer, { ttl, cluster: name, description }).catch(forAdministrators);
  process.stdout.write(proxyKubeconfig({ ...access, token: made.token }));
  remark(`It works until ${made.expiresAt}, or until: troupe token revoke ${made.id}`);
}
