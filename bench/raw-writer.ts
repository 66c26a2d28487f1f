import { type ClientHttp2Session, connect } from 'node:http2';
import { collectionPath, objectPath } from '../src/adapters/kubernetes/paths.js';
import type { ApiServer } from '../src/cli/dev/lab.js';
import type { Draft } from '../src/kube/api.js';
import { apiVersionOf, type KindName } from '../src/resources/kind.js';
import type { Ref } from '../src/resources/meta.js';

/**
 * A minimal client for measuring the floor: the time that the API server alone needs for a set of writes. Troupe's own
 * client would add its CPU cost, because it shares the server's cores.
 */
export class RawWriter {
  readonly #session: ClientHttp2Session;

  constructor(
    { url, certificate }: ApiServer,
    private readonly token: string,
    signal: AbortSignal,
  ) {
    // Each stream reports the same error to its own caller.
    this.#session = connect(url, { ca: certificate }).on('error', () => undefined);
    signal.addEventListener('abort', () => this.#session.destroy());
  }

  create(kind: KindName, draft: Draft): Promise<void> {
    const body = { ...draft, apiVersion: apiVersionOf(kind), kind: kind.kind };
    return this.#send('POST', collectionPath(kind, draft.metadata.namespace), 'json', body);
  }

  patchStatus(kind: KindName, ref: Ref, status: object): Promise<void> {
    return this.#send('PATCH', `${objectPath(kind, ref)}/status`, 'merge-patch+json', { status });
  }

  apply(kind: KindName, draft: Draft): Promise<void> {
    return this.#send('PATCH', `${objectPath(kind, draft.metadata)}?fieldManager=floor`, 'apply-patch+yaml', draft);
  }

  #send(method: string, path: string, type: string, body: object): Promise<void> {
    const headers = { authorization: `Bearer ${this.token}`, 'content-type': `application/${type}` };
    return new Promise((resolve, reject) => {
      const stream = this.#session.request({ ':method': method, ':path': path, ...headers });
      stream.on('error', reject).on('response', ({ ':status': status = 0 }) => {
        if (status >= 200 && status < 300) stream.on('end', resolve);
        else reject(new Error(`${method} ${path} was answered with ${status}`));
      });
      stream.resume().end(JSON.stringify(body));
    });
  }
}
