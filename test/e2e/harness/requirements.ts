import { spawnSync } from 'node:child_process';

/** The exit code for a machine on which the suite cannot run. Automake's test drivers use it for "skipped". */
export const CANNOT_RUN = 77;

export class CannotRun extends Error {}

const SYSTEM_PROGRAMS = ['apt-get', 'bash', 'flock', 'ip', 'nsenter', 'setpriv', 'unshare'];

export function checkRequirements(): void {
  if (process.platform !== 'linux') throw new CannotRun(`they need Linux, and this is ${process.platform}`);
  if (process.getuid?.() !== 0) {
    throw new CannotRun('they need root, to start a Kubernetes node. Try: sudo env "PATH=$PATH" npm run e2e');
  }
  const missing = SYSTEM_PROGRAMS.filter((name) => spawnSync('sh', ['-c', `command -v ${name}`]).status !== 0);
  if (missing.length > 0) throw new CannotRun(`they need ${missing.join(', ')}, as Debian and Ubuntu have`);
  const probe = spawnSync('unshare', ['--cgroup', '--net', '--pid', '--fork', '--mount-proc', 'true']);
  if (probe.status !== 0) {
    throw new CannotRun(
      `they need to make namespaces, which a container seldom may (${probe.stderr.toString().trim()})`,
    );
  }
}
