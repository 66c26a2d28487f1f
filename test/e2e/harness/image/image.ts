import { createHash } from 'node:crypto';
import { createReadStream, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { pipeline } from 'node:stream/promises';
import { cached } from '../cache.js';
import { shell } from '../commands.js';
import type { Variables } from './dockerfile.js';

export const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;

export interface Image {
  /** Cache entries, lowest first. Each has its part of the file system in `files`. */
  readonly layers: readonly string[];
  readonly env: Variables;
  readonly config: {
    readonly WorkingDir?: string;
    readonly User?: string;
    readonly Entrypoint?: readonly string[];
    readonly Cmd?: readonly string[];
  };
}

const filesOf = ({ layers }: Image): string =>
  layers
    .map((layer) => path.join(layer, 'files'))
    .reverse()
    .join(':');

/** Mounts the layers in `$2` at `$1`, read-only. An overlay needs two folders, so the empty mount point is the last. */
const MOUNT_IMAGE = 'mkdir "$1"; mount -t overlay -o "lowerdir=$2:$1" image "$1"';

export interface Step {
  /** Changes the file system at `$root`. It can read the files of `from` at `$from`. */
  readonly script: string;
  readonly args: readonly string[];
  readonly from?: Image;
  /** Anything else that the result depends on. */
  readonly key?: string;
}

/** Adds what the step changes as a layer. A step that has run on the same layers before is not run again. */
export async function withLayer(image: Image, { script, args, from, key }: Step): Promise<Image> {
  const layer = await cached([image.layers, script, args, from?.layers, key], (folder) => {
    const prelude = `
      mount_image() { ${MOUNT_IMAGE}; }
      root=$PWD/root from=$PWD/from
      if [ -n "$FROM" ]; then mount_image "$from" "$FROM"; fi
      mkdir files work root
      mount -t overlay -o "lowerdir=$LOWER,upperdir=files,workdir=work" image root`;
    const env = { LOWER: filesOf(image), FROM: from ? filesOf(from) : '' };
    return shell(`${prelude}\n${script}`, args, { cwd: folder, env });
  });
  return { ...image, layers: [...image.layers, layer] };
}

/** The image as an archive that containerd imports, with all of its files in one layer. */
export async function archiveOf(image: Image, tags: readonly string[]): Promise<string> {
  const entry = await cached(['archive', image, tags], async (folder) => {
    const parts = path.join(folder, 'parts');
    mkdirSync(parts);
    await shell(`${MOUNT_IMAGE}; tar -C "$1" -cf parts/layer.tar .`, ['root', filesOf(image)], { cwd: folder });
    const digest = createHash('sha256');
    await pipeline(createReadStream(path.join(parts, 'layer.tar')), digest);
    const config = {
      os: 'linux',
      architecture: ARCHITECTURE,
      config: { ...image.config, Env: Object.entries(image.env).map((pair) => pair.join('=')) },
      rootfs: { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] },
    };
    const manifest = [{ Config: 'config.json', RepoTags: tags, Layers: ['layer.tar'] }];
    writeFileSync(path.join(parts, 'config.json'), JSON.stringify(config));
    writeFileSync(path.join(parts, 'manifest.json'), JSON.stringify(manifest));
    await shell('cd parts; tar -cf ../image.tar *; rm -r ../parts', [], { cwd: folder });
  });
  return path.join(entry, 'image.tar');
}

/** Copies one folder of the image out of it. */
export async function copyOut(image: Image, source: string, target: string): Promise<void> {
  await shell(`${MOUNT_IMAGE}; cp -a "$1$3" "$4"`, [`${target}.image`, filesOf(image), source, target]);
}
