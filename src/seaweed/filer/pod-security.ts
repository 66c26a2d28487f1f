import { X509Certificate } from 'node:crypto';
import { posix } from 'node:path';
import { createSecureContext } from 'node:tls';
import { parse } from 'smol-toml';
import { keyOf } from '../../index.js';
import { WORKING_DIRECTORY } from '../spec/durability.js';
import { FilerUnreachable } from './errors.js';
import { type Source, sourcesOfFile, sourcesOfVariable } from './pod-files.js';
import { type Component, containerIn, flagOf, type WeedContainer, type WeedPod } from './pods.js';

// What a running pod asks of its clients. It is read from what the pod mounts and not from the Seaweed's spec, because
// the two differ during every change, and because users may mount a security.toml of their own.

/** In PEM. */
export interface TlsFiles {
  readonly ca: string;
  readonly cert: string;
  readonly key: string;
}

export interface Security {
  readonly tls: TlsFiles | undefined;
  /** Signs the token that the IAM service asks for. */
  readonly signingKey: string | undefined;
}

/** The text under each key of an object in the pod's namespace, if that object exists. */
export type ReadData = (source: Source) => Promise<Readonly<Record<string, string>> | undefined>;

/** Where weed looks, after `-config_dir` and the working directory. */
const CONFIG_DIRECTORIES = [
  '/root/.seaweedfs',
  '/home/seaweed/.seaweedfs',
  '/usr/local/etc/seaweedfs',
  '/etc/seaweedfs',
];

/** weed ignores the case of names. */
function valueAt(table: unknown, [name, ...rest]: readonly string[]): unknown {
  if (name === undefined) return table;
  if (typeof table !== 'object' || table === null) return undefined;
  return valueAt(Object.entries(table).find(([key]) => key.toLowerCase() === name)?.[1], rest);
}

class PodSettings {
  #config: Promise<unknown> | undefined;

  constructor(
    private readonly pod: WeedPod,
    private readonly container: WeedContainer,
    private readonly read: ReadData,
  ) {}

  /** A variable takes precedence over security.toml. */
  async get(setting: string): Promise<string | undefined> {
    const variable = sourcesOfVariable(this.container, `WEED_${setting.replaceAll('.', '_').toUpperCase()}`);
    const value =
      (typeof variable === 'string' ? variable : await this.#firstOf(variable)) ||
      valueAt(await (this.#config ??= this.#readConfig()), setting.split('.'));
    return typeof value === 'string' && value ? value : undefined;
  }

  async fileNamedBy(setting: string): Promise<string> {
    const path = await this.get(setting);
    if (!path) throw this.unusable(`${setting} is not set`);
    const text = await this.#file(path);
    if (text) return text;
    throw this.unusable(`${setting} is ${path}, which is in none of the Secrets and ConfigMaps that the pod mounts`);
  }

  unusable(cause: string): FilerUnreachable {
    const message = `Troupe cannot use the security settings of the pod ${keyOf(this.pod.metadata)}: ${cause}`;
    return new FilerUnreachable('SecurityConfigUnusable', message);
  }

  async #readConfig(): Promise<unknown> {
    for (const directory of [flagOf(this.container, 'config_dir') ?? '.', '.', ...CONFIG_DIRECTORIES]) {
      const path = posix.join(directory, 'security.toml');
      const text = await this.#file(path);
      if (text === undefined) continue;
      try {
        return parse(text.replace(/^\uFEFF/, ''));
      } catch {
        // The parser's message quotes the text, which has keys in it.
        throw this.unusable(`${path} is not valid TOML`);
      }
    }
    return undefined;
  }

  #file(path: string): Promise<string | undefined> {
    const file = posix.resolve('/', this.container.workingDir || WORKING_DIRECTORY, path);
    return this.#firstOf(sourcesOfFile(this.container, this.pod.spec.volumes ?? [], file));
  }

  async #firstOf(sources: readonly Source[]): Promise<string | undefined> {
    for (const source of sources) {
      const data = await this.read(source);
      // The pod could not have started without it, so it runs with settings that are no longer known.
      if (!data && !source.optional) throw this.unusable(`the ${source.kind} ${source.name} does not exist`);
      if (data && Object.hasOwn(data, source.key)) return data[source.key];
    }
    return undefined;
  }
}

async function tlsOf(settings: PodSettings, component: Component): Promise<TlsFiles | undefined> {
  const hasPair = async (section: string): Promise<boolean> =>
    Boolean((await settings.get(`${section}.cert`)) && (await settings.get(`${section}.key`)));
  if (!(await hasPair(`grpc.${component}`))) return undefined;
  const section = (await hasPair('grpc.client')) ? 'grpc.client' : `grpc.${component}`;
  const ca = await settings.fileNamedBy('grpc.ca');
  const cert = await settings.fileNamedBy(`${section}.cert`);
  const key = await settings.fileNamedBy(`${section}.key`);
  try {
    new X509Certificate(ca);
    createSecureContext({ cert, key });
  } catch {
    throw settings.unusable(`grpc.ca is not a PEM certificate, or ${section}.cert and its key are not a PEM pair`);
  }
  return { ca, cert, key };
}

export async function securityOf(pod: WeedPod, component: Component, read: ReadData): Promise<Security> {
  const settings = new PodSettings(pod, containerIn(pod, component) ?? { name: component }, read);
  const signingKey = component === 'filer' ? await settings.get('jwt.filer_signing.key') : undefined;
  return { tls: await tlsOf(settings, component), signingKey };
}
