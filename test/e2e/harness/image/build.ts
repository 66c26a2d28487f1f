import { readFileSync } from 'node:fs';
import path from 'node:path';
import { messageOf } from '../../../../src/system/errors.js';
import { cached } from '../cache.js';
import { shell } from '../commands.js';
import { commandOf, contextOf, expand, type Instruction, parseDockerfile } from './dockerfile.js';
import { splitPair, type Variables, wordsOf } from './dockerfile.js';
import { ARCHITECTURE, type Image, withLayer } from './image.js';

export interface BuildOptions {
  /** The folder with the Dockerfile. */
  readonly context: string;
  readonly args: Variables;
  /** Stands in for an image from a registry. */
  readonly pull: (name: string) => Promise<Image>;
}

interface Stage {
  readonly image: Image;
  readonly args: Variables;
}

const PLATFORM = { BUILDPLATFORM: `linux/${ARCHITECTURE}`, TARGETARCH: ARCHITECTURE };
const FLAGS: Readonly<Record<string, string>> = { FROM: 'platform', COPY: 'from' };

/**
 * As in Docker, a step has the machine's network. It also gets npm's settings and cache, so that it reaches the registry
 * as the machine does, and fetches nothing twice. All of that is below /run, and so is not part of the layer.
 */
const RUN = `
  for folder in run tmp; do mount -t tmpfs "$folder" "$root/$folder"; done
  mount --rbind /dev "$root/dev"
  mount -t proc proc "$root/proc"
  for file in /etc/hosts /etc/resolv.conf; do mount --bind -o ro "$file" "$root$file"; done
  cd /
  cache=$(npm config get cache) authorities=$(npm config get cafile)
  if [ ! -f "$authorities" ]; then authorities=\${NODE_EXTRA_CA_CERTS:-/etc/ssl/certs/ca-certificates.crt}; fi
  cp "$authorities" "$root/run/authorities.crt"
  mkdir -p "$cache" "$root/run/npm"
  mount --bind "$cache" "$root/run/npm"
  mapfile -t proxies < <(env | grep -iE '^(https?|no)_proxy=')
  exec env -i HOME=/tmp "\${proxies[@]}" npm_config_registry="$(npm config get registry)" npm_config_cache=/run/npm \\
    npm_config_cafile=/run/authorities.crt npm_config_prefer_offline=true npm_config_update_notifier=false \\
    "$(type -P chroot)" "$root" /usr/bin/env "$@"`;

/** As in Docker, a folder stands for what is in it, and a target that ends in a slash is a folder. */
const COPY = `
  target=$root$1
  shift
  for source; do
    if [ -d "$from/$source" ]; then
      mkdir -p "$target"
      cp -a --no-preserve=ownership "$from/$source/." "$target"
    else
      mkdir -p "\${target%/*}"
      cp -a --no-preserve=ownership "$from/$source" "$target"
    fi
  done`;

/** The paths in the context that a COPY reads, as an image. Its layer is named by their content. */
async function contextImage(context: string, sources: readonly string[]): Promise<Image> {
  const admitted = contextOf(readFileSync(path.join(context, '.dockerignore'), 'utf8'));
  const paths = sources.flatMap((source) => {
    if (source === '.') return admitted;
    if (admitted.some((each) => `${source}/`.startsWith(`${each}/`))) return source;
    throw new Error(`.dockerignore excludes ${source}`);
  });
  const pack = 'tar --sort=name --mtime=@0 --owner=0 --group=0 -c';
  const digest = await shell(`${pack} "$@" | sha256sum`, paths, { cwd: context });
  const layer = await cached(['context', digest], (folder) =>
    shell(`mkdir "$1"; ${pack} "\${@:2}" | tar -C "$1" -xm`, [path.join(folder, 'files'), ...paths], { cwd: context }),
  );
  return { layers: [layer], env: {}, config: {} };
}

/** Follows a Dockerfile without Docker. What it does not understand is an error, so that no step is skipped. */
class Build {
  readonly #stages = new Map<string, Stage>();
  #globalArgs: Variables = PLATFORM;
  #current: string | undefined;

  constructor(private readonly options: BuildOptions) {}

  get stage(): Stage {
    const stage = this.#stages.get(this.#current ?? '');
    if (!stage) throw new Error('there is no FROM');
    return stage;
  }

  async follow(instruction: Instruction): Promise<void> {
    const { keyword, flags, text } = instruction;
    const unknown = Object.keys(flags).find((flag) => flag !== FLAGS[keyword]);
    if (unknown) throw new Error(`--${unknown} is not supported`);
    if (keyword === 'FROM') return this.#from(text);
    if (!this.#current && keyword === 'ARG') this.#globalArgs = { ...this.#globalArgs, ...this.#arg(text) };
    else if (keyword === 'ARG') this.#update({ args: { ...this.stage.args, ...this.#arg(text) } });
    else this.#update({ image: await this.#apply(instruction) });
  }

  #update(change: Partial<Stage>): void {
    this.#stages.set(this.#current ?? '', { ...this.stage, ...change });
  }

  async #from(text: string): Promise<void> {
    const [base = '', , name = String(this.#stages.size)] = wordsOf(expand(text, this.#globalArgs));
    this.#stages.set(name, { image: this.#stages.get(base)?.image ?? (await this.options.pull(base)), args: {} });
    this.#current = name;
  }

  #arg(text: string): Variables {
    const [name, fallback] = splitPair(text);
    return { [name]: this.options.args[name] ?? (fallback || (this.#globalArgs[name] ?? '')) };
  }

  async #apply({ keyword, flags, text }: Instruction): Promise<Image> {
    const { image, args } = this.stage;
    const variables = { ...args, ...image.env };
    const workdir = image.config.WorkingDir ?? '/';
    const words = (): string[] => wordsOf(expand(text, variables));
    const configured = (change: Image['config']): Image => ({ ...image, config: { ...image.config, ...change } });
    switch (keyword) {
      case 'RUN': {
        if (image.config.User) throw new Error('RUN after USER is not supported');
        const assignments = Object.entries(variables).map((pair) => pair.join('='));
        return withLayer(image, { script: RUN, args: [`--chdir=${workdir}`, ...assignments, ...commandOf(text)] });
      }
      case 'COPY':
        return this.#copy(words(), workdir, flags.from);
      case 'WORKDIR': {
        const WorkingDir = path.resolve(workdir, ...words());
        return withLayer(configured({ WorkingDir }), { script: 'mkdir -p "$root$1"', args: [WorkingDir] });
      }
      case 'ENV':
        return { ...image, env: { ...image.env, ...Object.fromEntries(words().map(splitPair)) } };
      case 'USER':
        return configured({ User: words().join() });
      case 'ENTRYPOINT':
        return configured({ Entrypoint: commandOf(text) });
      case 'CMD':
        return configured({ Cmd: commandOf(text) });
      case 'EXPOSE':
      case 'LABEL':
        // Kubernetes reads neither.
        return image;
      default:
        throw new Error(`${keyword} is not supported`);
    }
  }

  async #copy(words: readonly string[], workdir: string, stageName: string | undefined): Promise<Image> {
    const [sources, target = ''] = [words.slice(0, -1), words.at(-1)];
    const isFolder = /(^\.|\/)$/.test(target);
    if (sources.length !== 1 && !isFolder) throw new Error('several sources need a target that ends in a slash');
    const from = stageName ? this.#stages.get(stageName)?.image : await contextImage(this.options.context, sources);
    if (!from) throw new Error(`there is no stage ${String(stageName)}`);
    const args = [path.resolve(workdir, target) + (isFolder ? '/' : ''), ...sources];
    return withLayer(this.stage.image, { script: COPY, args, from });
  }
}

export async function buildImage(options: BuildOptions): Promise<Image> {
  const build = new Build(options);
  for (const instruction of parseDockerfile(readFileSync(path.join(options.context, 'Dockerfile'), 'utf8'))) {
    await build.follow(instruction).catch((cause: unknown) => {
      throw new Error(`Dockerfile: ${instruction.keyword} ${instruction.text}: ${messageOf(cause)}`, { cause });
    });
  }
  return build.stage.image;
}
