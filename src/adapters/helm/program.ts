import { readdir, readFile, stat } from 'node:fs/promises';
import path from 'node:path';
import pLimit from 'p-limit';
import { type Helm, HelmFailure, type PullRequest, type TemplateRequest } from '../../resources/helm.js';
import { failedUpdateIn, Sandbox } from './sandbox.js';

const MIB = 1024 * 1024;
export const HELM_LIMITS = { pullMs: 60_000, templateMs: 30_000, archiveBytes: 8 * MIB, outputBytes: 16 * MIB };

/** What reaching a repository may depend on. A render gets none of it. */
const NETWORK_SETTINGS = [
  ...['HTTP_PROXY', 'HTTPS_PROXY', 'NO_PROXY'].flatMap((name) => [name, name.toLowerCase()]),
  'SSL_CERT_FILE',
  'SSL_CERT_DIR',
];
const ALIAS = 'repository';

/** Runs the real `helm`, 3 or 4. Passwords reach it in files and values on its input, so neither shows in `ps`. */
export class HelmProgram implements Helm {
  // Apart, so that a repository which hangs delays no render.
  readonly #pulls = pLimit(4);
  readonly #renders = pLimit(2);
  readonly #program: string;

  constructor(
    program: string,
    private readonly limits = HELM_LIMITS,
  ) {
    this.#program = program.includes(path.sep) ? path.resolve(program) : program;
  }

  pull(request: PullRequest): Promise<Buffer> {
    return this.#pulls(() =>
      Sandbox.with(this.#program, async (sandbox) => {
        const source = await (request.repository.startsWith('oci://')
          ? this.#inRegistry(sandbox, request)
          : this.#inRepository(sandbox, request));
        await this.#online(sandbox, ['pull', `--version=${request.version}`, '--destination=.', ...source]);
        return this.#archiveIn(sandbox.folder);
      }),
    );
  }

  template({ archive, releaseName, namespace, values, kubeVersion, apiVersions }: TemplateRequest): Promise<string> {
    return this.#renders(() =>
      Sandbox.with(this.#program, async (sandbox) => {
        const flags = [
          `--namespace=${namespace}`,
          ...(kubeVersion ? [`--kube-version=${kubeVersion}`] : []),
          ...apiVersions.map((api) => `--api-versions=${api}`),
          ...['--include-crds', '--skip-tests', '--values=-'],
        ];
        return sandbox.run({
          args: ['template', ...flags, '--', releaseName, await sandbox.write('chart.tgz', archive)],
          // JSON is YAML, but for these characters, which YAML takes for line breaks or refuses.
          input: JSON.stringify(values).replace(/[\u007f-\u009f\u2028\u2029\ufeff]/g, escaped),
          limitMs: this.limits.templateMs,
          outputLimit: this.limits.outputBytes,
        });
      }),
    );
  }

  /** Resolves with the arguments that name the chart. */
  async #inRepository(sandbox: Sandbox, { repository: url, chart, access }: PullRequest): Promise<string[]> {
    const { username, password, certificateAuthority } = access;
    const caFile = certificateAuthority && (await sandbox.write('ca.crt', certificateAuthority));
    const repositories = [{ name: ALIAS, url, username, password, caFile }];
    await sandbox.write('repositories.yaml', JSON.stringify({ repositories }));
    // Helm 3 reports this failure with status 0.
    const cause = failedUpdateIn(await this.#online(sandbox, ['repo', 'update']));
    if (cause) throw new HelmFailure(cause);
    return [`${ALIAS}/${chart}`];
  }

  async #inRegistry(sandbox: Sandbox, { repository, chart, plainHttp, access }: PullRequest): Promise<string[]> {
    const { username = '', password, certificateAuthority } = access;
    const { host } = new URL(repository);
    const auth = Buffer.from(`${username}:${password ?? ''}`).toString('base64');
    // Docker Hub's credentials go by the name of its first registry.
    const names = /(^|\.)docker\.io$/.test(host) ? [host, 'https://index.docker.io/v1/'] : [host];
    // With no entry at all, Helm would look for the machine's own credential helper.
    const auths = Object.fromEntries(names.map((name) => [name, password === undefined ? {} : { auth }]));
    await sandbox.write('registry.json', JSON.stringify({ auths }));
    return [
      ...(plainHttp ? ['--plain-http'] : []),
      ...(certificateAuthority ? [`--ca-file=${await sandbox.write('ca.crt', certificateAuthority)}`] : []),
      `${repository.replace(/\/+$/, '')}/${chart}`,
    ];
  }

  #online(sandbox: Sandbox, args: readonly string[]): Promise<string> {
    return sandbox.run({ args, inherits: NETWORK_SETTINGS, limitMs: this.limits.pullMs, outputLimit: MIB });
  }

  /** The file is named after the last part of its URL, which can be anything. */
  async #archiveIn(folder: string): Promise<Buffer> {
    const given = ['repositories.yaml', 'repositories.lock', 'registry.json', 'ca.crt'];
    const entries = await readdir(folder, { withFileTypes: true });
    const name = entries.find((entry) => entry.isFile() && !given.includes(entry.name))?.name;
    if (!name) throw new HelmFailure('helm saved no archive');
    const file = path.join(folder, name);
    if ((await stat(file)).size <= this.limits.archiveBytes) return readFile(file);
    throw new HelmFailure(`the archive is larger than the limit of ${this.limits.archiveBytes / MIB} MiB`);
  }
}

function escaped(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
