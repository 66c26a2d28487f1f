import { parse } from 'smol-toml';
import { TLS_MOUNT } from './layout.js';
import { type BySection, bySection, type Section, sectionsIn, type SecuritySettings } from './settings.js';

// Writes and reads weed's security.toml.

const HEADER = '# Written by Troupe, which undoes any edit.';
const TABLES: Record<Section, string> = {
  volumeWrite: 'jwt.signing',
  volumeRead: 'jwt.signing.read',
  filerWrite: 'jwt.filer_signing',
  filerRead: 'jwt.filer_signing.read',
};
/** The SeaweedFS operator leaves out `s3`, without which a gateway's gRPC port takes new identities from anyone. */
const GRPC_TABLES = ['volume', 'master', 'filer', 'admin', 'worker', 'client', 's3'];
const ESSENTIAL_GRPC_TABLES = ['volume', 'master', 'filer', 'client'];
const [CA, CERTIFICATE, KEY] = ['ca.crt', 'tls.crt', 'tls.key'].map((file) => `${TLS_MOUNT.mountPath}/${file}`);

export function tomlOf({ hasTls, lifetimes }: SecuritySettings, keys: BySection<string>): string {
  const jwt = sectionsIn(lifetimes).map((section) => {
    const expiry = lifetimes[section] ? `\nexpires_after_seconds = ${lifetimes[section]}` : '';
    return `[${TABLES[section]}]\nkey = ${JSON.stringify(keys[section])}${expiry}`;
  });
  const grpc = GRPC_TABLES.map((name) => `[grpc.${name}]\ncert = "${CERTIFICATE}"\nkey = "${KEY}"`);
  return `${[HEADER, ...jwt, ...(hasTls ? [`[grpc]\nca = "${CA}"`, ...grpc] : [])].join('\n\n')}\n`;
}

export interface SecurityFile extends SecuritySettings {
  readonly keys: BySection<string>;
  /** Troupe did not write it. */
  readonly isInherited: boolean;
  /** weed skips a file that starts with a byte order mark, and then runs with no security. */
  readonly isSkipped: boolean;
  readonly securesGateways: boolean;
}

const valueAt = (root: unknown, path: string): unknown =>
  path.split('.').reduce((value, name): unknown => Reflect.get(Object(value) as object, name), root);

function parsed(text: string): unknown {
  try {
    return parse(text.replace(/^\uFEFF/, ''));
  } catch {
    // The parser's message quotes the file, keys included.
    return undefined;
  }
}

/** Returns nothing for a file that is empty or is not TOML. */
export function readToml(text: string | undefined): SecurityFile | undefined {
  const root = text?.trim() ? parsed(text) : undefined;
  if (!root) return undefined;
  const keys = bySection((section) => {
    const key = valueAt(root, `${TABLES[section]}.key`);
    return typeof key === 'string' && key !== '' ? key : undefined;
  });
  const secondsOf = (section: Section): number =>
    Number(valueAt(root, `${TABLES[section]}.expires_after_seconds`)) || 0;
  const secures = (name: string): boolean =>
    valueAt(root, `grpc.${name}.cert`) === CERTIFICATE && valueAt(root, `grpc.${name}.key`) === KEY;
  return {
    keys,
    lifetimes: bySection((section) => (keys[section] ? secondsOf(section) : undefined)),
    hasTls: valueAt(root, 'grpc.ca') === CA && ESSENTIAL_GRPC_TABLES.every(secures),
    isInherited: !text?.startsWith(HEADER),
    isSkipped: Boolean(text?.startsWith('\uFEFF')),
    securesGateways: secures('s3'),
  };
}
