import { parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { KubeconfigRefused } from '../../resources/api.js';

export const KUBECONFIG_LIMIT = 256 * 1024;

const text = z.string().nullish();
/** YAML reads a bare `123` as a number, but kubectl takes it as a name. */
const name = z.union([z.string(), z.number().transform(String)]);

const clusterFields = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
  'tls-server-name': text,
  'proxy-url': text,
});

const userFields = z.object({
  token: name.nullish(),
  tokenFile: text,
  'token-file': text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': z.array(z.string()).nullish(),
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
  exec: z.record(z.string(), z.unknown()).nullish(),
  'auth-provider': z.object({ name: z.string(), config: z.record(z.string(), z.unknown()).nullish() }).nullish(),
});

// Fields that are not named here are dropped, so the client library never sees them.
const kubeconfigSchema = z.object({
  'current-context': name.nullish(),
  clusters: z.array(z.object({ name, cluster: clusterFields })).nullish(),
  users: z.array(z.object({ name, user: userFields.nullish() })).nullish(),
  contexts: z.array(z.object({ name, context: z.object({ cluster: name, user: name.nullish() }) })).nullish(),
});

export type Kubeconfig = z.infer<typeof kubeconfigSchema>;
export type UserFields = z.infer<typeof userFields>;

/** One server and one way of signing in to it. */
export interface Profile {
  readonly server: URL;
  readonly cluster: z.infer<typeof clusterFields>;
  readonly user: UserFields;
}

function refuse(problem: string): never {
  throw new KubeconfigRefused(`the kubeconfig ${problem}`);
}

/** PowerShell saves redirected output as UTF-16. The decoder drops any byte-order mark. */
function decode(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString('hex');
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8').decode(bytes);
}

function documentsIn(source: string): unknown[] {
  try {
    return [JSON.parse(source)];
  } catch {
    // Checking for repeated keys takes quadratic time.
    return parseAllDocuments(source, { uniqueKeys: false, merge: true, logLevel: 'silent' }).map((document) => {
      const [error] = document.errors;
      // The parser's own message quotes the line, which may hold a credential.
      if (error) refuse(`cannot be parsed: invalid YAML at line ${error.linePos?.[0].line ?? 1} (${error.code})`);
      try {
        return document.toJS() as unknown;
      } catch {
        return refuse('cannot be parsed: its YAML aliases are undefined or expand too far');
      }
    });
  }
}

export function parseKubeconfig(bytes: Uint8Array): Kubeconfig {
  if (bytes.length > KUBECONFIG_LIMIT) refuse(`is too large: ${bytes.length} bytes, and the size limit is 256 KiB`);
  const [document, ...more] = documentsIn(decode(bytes)).filter((each) => each !== null);
  if (document === undefined) refuse('is empty');
  if (more.length > 0) refuse(`is invalid: it holds ${more.length + 1} YAML documents, and must be one`);
  if (typeof document === 'string')
    refuse('cannot be parsed: it is plain text, not a YAML mapping (base64 applied twice?)');
  const { data, error } = kubeconfigSchema.safeParse(document);
  const [issue] = error?.issues ?? [];
  return (
    data ?? refuse(`is invalid${issue?.path.length ? ` at ${issue.path.join('.')}` : ''}: ${issue?.message ?? ''}`)
  );
}

function currentContext(config: Kubeconfig): NonNullable<Kubeconfig['contexts']>[number] {
  const contexts = config.contexts ?? [];
  const current = config['current-context'];
  if (current)
    return (
      contexts.find((each) => each.name === current) ??
      refuse(`has no context "${current}", which is its current-context`)
    );
  if (contexts.length > 1) refuse(`has ${contexts.length} contexts and no current-context to choose one`);
  return contexts[0] ?? refuse('is invalid: it has no context');
}

function parseServer(server: string | null | undefined): URL {
  if (!server?.trim()) refuse('is invalid: its cluster has no server');
  const address = server.includes('://') ? server.trim() : `https://${server.trim()}`;
  if (!URL.canParse(address)) refuse('is invalid: its server is not a URL');
  const url = new URL(address);
  if (!['https:', 'http:'].includes(url.protocol)) refuse('is invalid: its server is not an https or http URL');
  if (url.username || url.password) refuse('is invalid: its server URL holds credentials, which belong in the user');
  return url;
}

export function profileOf(config: Kubeconfig): Profile {
  const { context } = currentContext(config);
  const cluster = config.clusters?.find((each) => each.name === context.cluster)?.cluster;
  if (!cluster) refuse(`has no cluster "${context.cluster}", which its context names`);
  const user = config.users?.find((each) => each.name === context.user);
  if (context.user && !user) refuse(`has no user "${context.user}", which its context names`);
  return { server: parseServer(cluster.server), cluster, user: user?.user ?? {} };
}

/** The URL to which API paths are appended. */
export function addressOf(server: URL): string {
  return server.origin + server.pathname.replace(/\/+$/, '');
}
