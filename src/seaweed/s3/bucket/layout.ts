import type { FilerConfiguration } from '../../filer/client.js';

/** Where a filer keeps a bucket. */
export interface Layout {
  readonly name: string;
  readonly folder: string;
  readonly path: string;
  /** Of the bucket's rule in `filer.conf`. Without its slash, it would match every name that begins with this one. */
  readonly prefix: string;
  /** The collection that S3 writes to. */
  readonly collection: string;
}

export function layoutOf(name: string, { bucketsFolder: folder, filerGroup }: FilerConfiguration): Layout {
  const path = `${folder}/${name}`;
  return { name, folder, path, prefix: `${path}/`, collection: filerGroup ? `${filerGroup}_${name}` : name };
}
