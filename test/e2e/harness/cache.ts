import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { closeSync, existsSync, mkdirSync, openSync, readdirSync, renameSync, statSync, utimesSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import path from 'node:path';
import { interruption } from './commands.js';

export const CACHE = path.join(process.env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'troupe', 'e2e');
const ENTRIES = path.join(CACHE, 'entries');
const UNUSED_MS = 6 * 3_600_000;

export const hashOf = (...inputs: readonly unknown[]): string =>
  createHash('sha256').update(JSON.stringify(inputs)).digest('hex').slice(0, 16);

/** Runs share the cache, and take turns to fill it. The lock is the kernel's, so a crash releases it. */
export async function withCacheLock<T>(work: () => Promise<T>): Promise<T> {
  mkdirSync(ENTRIES, { recursive: true });
  const lock = openSync(path.join(CACHE, 'lock'), 'a');
  try {
    const flock = spawn('flock', ['--timeout=900', '0'], { stdio: [lock], signal: interruption.signal });
    await once(flock, 'exit');
    if (flock.exitCode !== 0) throw new Error(`another run has been filling ${CACHE} for 15 minutes`);
    return await work();
  } finally {
    closeSync(lock);
  }
}

/** The folder for these inputs, which `fill` makes unless an earlier run did. Call it under the lock. */
export async function cached(inputs: readonly unknown[], fill: (folder: string) => Promise<unknown>): Promise<string> {
  const folder = path.join(ENTRIES, hashOf(...inputs));
  if (!existsSync(folder)) {
    const partial = `${folder}.partial`;
    await rm(partial, { recursive: true, force: true });
    mkdirSync(partial);
    await fill(partial);
    renameSync(partial, folder);
  }
  utimesSync(folder, new Date(), new Date());
  return folder;
}

/** Every change to the source leaves layers and an image that no run asks for again. */
export async function pruneCache(): Promise<void> {
  for (const name of readdirSync(ENTRIES)) {
    const entry = path.join(ENTRIES, name);
    const isUnused = name.endsWith('.partial') || statSync(entry).mtimeMs < Date.now() - UNUSED_MS;
    if (isUnused) await rm(entry, { recursive: true });
  }
}
