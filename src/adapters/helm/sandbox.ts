import { spawn } from 'node:child_process';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { HelmFailure } from '../../resources/helm.js';

const COMPLAINT_LIMIT = 16 * 1024;

export interface Invocation {
  readonly args: readonly string[];
  readonly input?: string;
  /** The variables of this process that helm gets, beside `PATH`. */
  readonly inherits?: readonly string[];
  readonly limitMs: number;
  readonly outputLimit: number;
}

/** `helm repo update` puts the cause of a failure on standard output. */
export function failedUpdateIn(stdout: string): string | undefined {
  return /^\.\.\.Unable to get an update from .*:\n\s*(.*)/m.exec(stdout)?.[1];
}

/** Helm's reason, without the warnings before it and its advice on flags that users cannot pass. */
function reasonIn(stderr: string, stdout: string): string {
  return (failedUpdateIn(stdout) ?? stderr.slice(Math.max(0, stderr.search(/^Error: /m))))
    .replace(/^Error: |Use --debug flag to render out invalid YAML|\(try 'helm repo update'\)/g, '')
    .replace(/\s*\n\s*/g, ' ')
    .trim();
}

/** A private folder that is all that helm knows: its home, its cache, and a kubeconfig that is not there. */
export class Sandbox {
  private constructor(
    private readonly program: string,
    readonly folder: string,
  ) {}

  static async with<T>(program: string, work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
    const folder = await mkdtemp(path.join(tmpdir(), 'troupe-helm-'));
    try {
      return await work(new Sandbox(program, folder));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  /** Resolves with the file's path. */
  async write(name: string, content: string | Uint8Array): Promise<string> {
    const file = path.join(this.folder, name);
    await writeFile(file, content, { mode: 0o600 });
    return file;
  }

  run({ args, input = '', inherits = [], limitMs, outputLimit }: Invocation): Promise<string> {
    return new Promise((resolve, reject) => {
      const env = this.#environment(inherits);
      // In a process group of its own, so that whatever it starts is ended with it.
      const child = spawn(this.program, args, { cwd: this.folder, env, detached: true });
      const abandon = (problem: string): void => {
        clearTimeout(timer);
        reject(new HelmFailure(problem));
        try {
          if (child.pid) process.kill(-child.pid, 'SIGKILL');
        } catch {
          // It has ended by itself.
        }
      };
      const timer = setTimeout(() => abandon(`helm did not finish within ${limitMs / 1000} s`), limitMs);
      child.on('error', ({ code }: NodeJS.ErrnoException) =>
        abandon(`${this.program} could not be started (${String(code)}). Install Helm, or name it with --helm`),
      );

      const output: Buffer[] = [];
      let [size, complaint] = [0, ''];
      child.stdout.on('data', (chunk: Buffer) => {
        if ((size += chunk.length) <= outputLimit) output.push(chunk);
        else abandon(`helm printed more than the limit of ${outputLimit / 1024 / 1024} MiB`);
      });
      child.stderr.setEncoding('utf8').on('data', (text: string) => {
        if (complaint.length < COMPLAINT_LIMIT || text.includes('Error: ')) {
          complaint = complaint.slice(0, COMPLAINT_LIMIT) + text;
        }
      });
      child.stdin.on('error', () => undefined).end(input);
      child.on('close', (code, signal) => {
        clearTimeout(timer);
        const printed = Buffer.concat(output).toString();
        if (code === 0) resolve(printed);
        else {
          reject(
            new HelmFailure(reasonIn(complaint, printed) || `helm ended with ${signal ?? `status ${String(code)}`}`),
          );
        }
      });
    });
  }

  #environment(inherits: readonly string[]): NodeJS.ProcessEnv {
    const inside = (name: string): string => path.join(this.folder, name);
    return {
      ...Object.fromEntries(['PATH', ...inherits].map((name) => [name, process.env[name]])),
      HOME: this.folder,
      TMPDIR: this.folder,
      KUBECONFIG: inside('no-kubeconfig'),
      HELM_REPOSITORY_CONFIG: inside('repositories.yaml'),
      HELM_REGISTRY_CONFIG: inside('registry.json'),
    };
  }
}
