import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { hashOf } from '../../resources/hash.js';
import { type Helm, HelmFailure, type TemplateRequest } from '../../resources/helm.js';
import { RenderError } from '../templates/manifest.js';
import { OBJECT_LIMIT, SIZE_LIMIT } from '../templates/render.js';
import { apisDefinedBy, isFromCrds, isHook, type Piece, piecesIn } from './pieces.js';
import type { Archive } from './revision.js';

/** Long enough for a fleet's retries to share one failure, and short enough for a timeout to be tried again. */
const FAILURE_KEPT_MS = 20_000;
const UNPACKED_LIMIT = 100 * 1024 * 1024;
/** Template functions whose result differs between runs, and a packed subchart, which could hide any of them. */
const UNSTEADY =
  /\b(rand[A-Z]\w+|uuidv4|gen(CA|SelfSignedCert|SignedCert|PrivateKey)\w*|htpasswd|bcrypt|encryptAES|shuffle)\b|\{\{[^}]{0,200}\bnow\b|\.tgz\0/;

export interface RenderRequest extends Omit<TemplateRequest, 'archive'> {
  readonly archive: Archive;
}

/** Shared by every cluster that asks for the same, so none of it may be changed. */
export interface Render {
  readonly pieces: readonly Piece[];
  /** The same once more, if the chart may generate values: they are where the two differ. */
  readonly twin: readonly Piece[] | undefined;
  /** Renders afresh, so that a cluster's generated values are its own. */
  readonly redraw: () => Promise<Piece[]>;
}

type Result = { readonly render: Render; readonly size: number } | { readonly failure: RenderError };

function checked(pieces: Piece[]): Piece[] {
  if (pieces.every(isHook)) {
    throw new RenderError('the chart renders no objects. To uninstall, deselect the cluster or delete the add-on');
  }
  if (pieces.length > OBJECT_LIMIT) {
    throw new RenderError(`the chart renders ${pieces.length} objects, and the limit is ${OBJECT_LIMIT}`);
  }
  if (JSON.stringify(pieces).length <= SIZE_LIMIT) return pieces;
  throw new RenderError('the rendered manifests are larger than the limit of 8 MiB');
}

/** All the files of an archive as one text, which is enough to search them. */
async function filesIn(archive: Uint8Array): Promise<string> {
  const tar = await promisify(gunzip)(archive, { maxOutputLength: UNPACKED_LIMIT }).catch(() => {
    throw new RenderError('the archive is not a packaged chart, or unpacks to more than the limit of 100 MiB');
  });
  return tar.toString('latin1');
}

/** Renders charts for one replica. Requests with the same content share one run of helm, even while it is running. */
export class ChartRenderer {
  readonly #results = new LRUCache<string, Result, RenderRequest>({
    maxSize: 32 * 1024 * 1024,
    sizeCalculation: (result) => ('size' in result ? result.size : 1024),
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context, options }) => {
      try {
        const render = await this.#render(context);
        return { render, size: JSON.stringify(render).length + context.archive.content.length };
      } catch (error) {
        if (!(error instanceof RenderError)) throw error;
        options.ttl = FAILURE_KEPT_MS;
        return { failure: error };
      }
    },
  });

  constructor(readonly helm: Helm) {}

  /** Throws `RenderError`, whose message may quote values. */
  async render(request: RenderRequest): Promise<Render> {
    const key = hashOf({ ...request, archive: request.archive.digest });
    const result = await this.#results.forceFetch(key, { context: request });
    if ('failure' in result) throw result.failure;
    return result.render;
  }

  async #render(given: RenderRequest): Promise<Render> {
    let request = { ...given, archive: Buffer.from(given.archive.content, 'base64') };
    const files = await filesIn(request.archive);
    let pieces = await this.#run(request, files);
    // Charts run templates that they find in their values.
    const text = files + JSON.stringify(given.values);

    // `helm install` puts `crds/` on the cluster before it asks what the cluster serves.
    const coming = apisDefinedBy(pieces.filter(isFromCrds)).filter((api) => !given.apiVersions.includes(api));
    if (coming.length > 0 && /APIVersions|\.tgz\0/.test(text)) {
      request = { ...request, apiVersions: [...given.apiVersions, ...coming] };
      pieces = await this.#run(request, files);
    }
    const twin = UNSTEADY.test(text) ? await this.#run(request, files) : undefined;
    const redraw = async (): Promise<Piece[]> => this.#run(request, await filesIn(request.archive));
    return { pieces, twin: JSON.stringify(twin) === JSON.stringify(pieces) ? undefined : twin, redraw };
  }

  async #run(request: TemplateRequest, files: string): Promise<Piece[]> {
    const output = await this.helm.template(request).catch((error: unknown) => {
      throw error instanceof HelmFailure ? new RenderError(`helm template failed: ${error.message}`) : error;
    });
    return checked(await piecesIn(output, request.namespace, files));
  }
}
