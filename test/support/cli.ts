import { execFile } from 'node:child_process';
import { NODE_ARGS } from './fleet.js';

/** Runs the built CLI as a user would, with only these variables. `text` is both streams. */
export function runCli(args, { env = {}, input = '' } = {}) {
  return new Promise((resolve) => {
    const options = { env: { PATH: process.env.PATH, HOME: '/nonexistent', ...env } };
    const child = execFile(process.execPath, [...NODE_ARGS, ...args], options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr, text: stdout + stderr }),
    );
    child.stdin.on('error', () => {}).end(input);
  });
}
