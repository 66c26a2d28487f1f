import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';

/** A private folder that is all that a program knows of the machine: its home, its cache and where it works. */
export class Sandbox {
  private constructor(readonly folder: string) {}

  static async with<T>(work: (sandbox: Sandbox) => Promise<T>): Promise<T> {
    const folder = await mkdtemp(path.join(tmpdir(), 'troupe-sandbox-'));
    try {
      return await work(new Sandbox(folder));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  pathOf(name: string): string {
    return path.join(this.folder, name);
  }

  /** Resolves with the file's path. */
  async write(name: string, content: string | Uint8Array): Promise<string> {
    await writeFile(this.pathOf(name), content, { mode: 0o600 });
    return this.pathOf(name);
  }
}
