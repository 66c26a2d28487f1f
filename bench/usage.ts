import { readdirSync, readFileSync } from 'node:fs';
import type { Child } from '../src/cli/dev/processes.js';
import { sum } from './figures.js';

// What a process uses, as Linux's /proc tells it.

const TICKS_PER_SECOND = 100;

const read = ({ pid }: Child, file: string): string => readFileSync(`/proc/${pid ?? 0}/${file}`, 'utf8');

function kilobytes(child: Child, field: string): number {
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, 'm').exec(read(child, 'status'))?.[1]);
}

export function cpuSeconds(child: Child): number {
  const [user, system] = read(child, 'stat').split(') ')[1]?.split(' ').slice(11, 13) ?? [];
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

/** Returns a function that gives the CPU seconds that the process has used since this call. */
export function cpuMeter(child: Child): () => number {
  const before = cpuSeconds(child);
  return () => cpuSeconds(child) - before;
}

export function cpuMeterOfAll(running: readonly { readonly child: Child }[]): () => number {
  const meters = running.map(({ child }) => cpuMeter(child));
  return () => sum(meters.map((meter) => meter()));
}

export const megabytes = (child: Child): number => kilobytes(child, 'VmRSS') / 1024;
export const peakMegabytes = (child: Child): number => kilobytes(child, 'VmHWM') / 1024;
export const openFiles = ({ pid }: Child): number => readdirSync(`/proc/${pid ?? 0}/fd`).length;

/** What a full collection leaves of a replica's heap. See live-heap.ts. */
export async function liveHeapMegabytes(child: Child): Promise<number> {
  const logged = child.log().length;
  child.signal('SIGUSR2');
  const answer = await child.until('reports its heap', () => /^live heap: (\d+)\n/m.exec(child.log().slice(logged)));
  return Number(answer[1]) / 2 ** 20;
}
