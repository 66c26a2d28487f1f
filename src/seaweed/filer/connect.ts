import type { KubeApi, Ref } from '../../index.js';
import type { FilerClient } from './client.js';

/** Connects to a filer of the Seaweed, or throws `FilerUnreachable`. The caller closes the client. */
export async function connect(api: KubeApi, seaweed: Ref): Promise<FilerClient> {
  // gRPC and protobuf are loaded when they are first needed.
  const { Connector } = await import('./connector.js');
  return new Connector(api, seaweed).connect();
}
