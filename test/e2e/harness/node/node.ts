import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { CANNOT_RUN, CannotRun } from '../requirements.js';
import { type Options, run } from '../commands.js';
import { FOLDER_VARIABLE, NODE_IP, NODE_NAME, SERVICE_RANGE } from '../names.js';
import { type Programs, SYSTEM_PATH } from '../programs.js';
import { writeSettings } from './settings.js';

const SCRIPTS = path.resolve('test/e2e/harness/node');
const DAEMONS = path.resolve('test/e2e/dist/node/daemons.js');
const NAMESPACES = ['--ipc', '--mount', '--net', '--pid', '--uts'];

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`;

/**
 * One Kubernetes node with its control plane, cut off from the machine. It lives for as long as this process holds its
 * standard input open, so it also goes away when this process is killed.
 */
export class KubeNode {
  /** Settings, logs and sockets. It is removed with the node. */
  readonly folder = mkdtempSync(path.join(tmpdir(), 'troupe-e2e-'));
  /** A script that runs a command in the node's network, with its DNS, its kubeconfig and its programs. */
  readonly enter = path.join(this.folder, 'enter');
  readonly ready: Promise<void>;
  /** Rejects with the cause when the node has ended and been removed. */
  readonly ended: Promise<never>;
  readonly #process: Promise<ChildProcess>;

  constructor(private readonly programs: Programs) {
    this.#process = this.#start();
    this.ended = this.#process.then(causeOfEnd);
    this.ready = Promise.race([this.ended, this.#process.then((child) => this.#whenReady(child))]);
    // Whoever waits for the node is told of its end. Nobody may be waiting yet.
    this.ready.catch(() => undefined);
  }

  run(command: readonly string[], options?: Options): Promise<string> {
    return run([this.enter, ...command], options);
  }

  async load(archive: string): Promise<void> {
    await this.run(['ctr', `--address=${this.folder}/containerd.sock`, '-n=k8s.io', 'images', 'import', archive]);
  }

  async stop(): Promise<void> {
    (await this.#process).stdin?.end();
    await this.ended.catch(() => undefined);
  }

  async #start(): Promise<ChildProcess> {
    const { folder, programs } = this;
    mkdirSync(path.join(folder, 'logs'));
    await writeSettings(folder, programs);
    const unshare = ['unshare', ...NAMESPACES, '--fork', '--kill-child', '--mount-proc'];
    const init = [`${SCRIPTS}/init.sh`, folder, process.execPath, DAEMONS];
    return spawn(`${SCRIPTS}/cgroup.sh`, [folder, ...unshare, ...init], {
      // Ctrl-C must not reach the script that cleans up.
      detached: true,
      env: {
        PATH: [...programs.path, ...SYSTEM_PATH].join(':'),
        LD_LIBRARY_PATH: programs.libraries,
        HOME: '/run',
        TMPDIR: '/run',
        NODE_NAME,
        NODE_IP,
        SERVICE_RANGE,
      },
    });
  }

  async #whenReady({ stdout, pid }: ChildProcess): Promise<void> {
    if (stdout) await once(stdout, 'data');
    const variables = {
      [FOLDER_VARIABLE]: this.folder,
      KUBECONFIG: path.join(this.folder, 'kubeconfig'),
      KUBECACHEDIR: path.join(this.folder, 'kubectl'),
      PATH: [...this.programs.path, process.env.PATH].join(':'),
      no_proxy: '*',
      NO_PROXY: '*',
    };
    const unshare = (await readFile(`/proc/${String(pid)}/task/${String(pid)}/children`, 'utf8')).trim();
    const script = [
      '#!/bin/sh',
      ...Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}`),
      `exec nsenter --net=/proc/${unshare}/ns/net unshare --mount sh -ec \\`,
      `  'mount --bind "$${FOLDER_VARIABLE}/resolv.conf" /etc/resolv.conf; exec "$@"' sh "$@"`,
    ];
    writeFileSync(this.enter, `${script.join('\n')}\n`, { mode: 0o700 });
  }
}

async function causeOfEnd(child: ChildProcess): Promise<never> {
  let stderr = '';
  child.stderr?.setEncoding('utf8').on('data', (text: string) => (stderr += text));
  await once(child, 'close');
  throw child.exitCode === CANNOT_RUN ? new CannotRun(stderr.trim()) : new Error(`the node has ended: ${stderr}`);
}
