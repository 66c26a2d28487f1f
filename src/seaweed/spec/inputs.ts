import { parse, TomlError } from 'smol-toml';
import { digestOf } from '../../index.js';
import { hasEmbeddedS3, MAX_CONFIG_LENGTH, type Spec, type ValidSeaweed } from './schema.js';

// weed reads its configuration only when it starts, so a pod has to restart when that changes.

/** What is known of a file that pods read. Without a `digest` its contents are unknown, which restarts nothing. */
export interface Input {
  readonly digest?: string | undefined;
  /** The digest of what the pods are taken to have read, if their workload has none on record. */
  readonly assumed?: string | undefined;
  /** Why no pod should be restarted to read it. */
  readonly problem?: string | undefined;
}

/** Without a key it stands for the whole Secret. */
export interface SecretKey {
  readonly name?: string | undefined;
  readonly key?: string | undefined;
  readonly optional?: boolean | undefined;
}

export function secretsReadBy({ master, filer, s3, sftp, admin }: Spec): string[] {
  const identities = hasEmbeddedS3(filer) ? filer?.s3?.configSecret : undefined;
  const keys = [
    master?.configSecret,
    filer?.configSecret,
    identities,
    s3?.configSecret,
    sftp?.userStoreSecret,
    sftp?.hostKeysSecret,
    admin?.credentialsSecret,
  ];
  return [...new Set(keys.flatMap((key) => key?.name || []))];
}

export function secretInput({ inputs }: ValidSeaweed, { name = '', key, optional }: SecretKey): Input {
  if (!inputs || inputs.forbidden.includes(name)) return {};
  const data = inputs.secrets.get(name);
  const contents = key ? data?.[key] : data;
  if (contents !== undefined || optional) return { digest: digestOf(contents ?? '') };
  return { problem: `the Secret ${name} ${data ? `has no key ${key}` : 'does not exist'}` };
}

/** weed skips a file that it cannot parse, so a filer would start with an empty store and look healthy. */
function tomlProblem(source: string, text: string): string | undefined {
  if (text.startsWith('\uFEFF')) return `${source} starts with a byte order mark, which weed cannot read`;
  try {
    if (text.length <= MAX_CONFIG_LENGTH) parse(text, { integersAsBigInt: 'asNeeded' });
    return undefined;
  } catch (error) {
    // The parser's own message quotes the text, which may hold a password.
    return `${source} is not valid TOML${error instanceof TomlError ? ` at line ${error.line}` : ''}`;
  }
}

export function configInput({ inputs }: ValidSeaweed, component: string, config: string): Input {
  const assumed = digestOf(inputs?.configs[component] ?? config);
  return { digest: digestOf(config), assumed, problem: tomlProblem(`spec.${component}.config`, config) };
}

export function configSecretInput(seaweed: ValidSeaweed, secret: SecretKey): Input {
  const { name = '', key = '' } = secret;
  const text = Buffer.from(seaweed.inputs?.secrets.get(name)?.[key] ?? '', 'base64').toString();
  return { problem: tomlProblem(`the key ${key} of the Secret ${name}`, text), ...secretInput(seaweed, secret) };
}
