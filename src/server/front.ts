import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { CustomKind } from '../resources/kind.js';
import type { Client, Setup } from './config.js';

/** Everything that is served over HTTP, apart from health and metrics. */
export interface Front extends Client {
  handler(request: IncomingMessage, response: ServerResponse): void;
  upgrade(request: IncomingMessage, socket: Duplex, head: Buffer): void;
}

export type OpenFront = (setup: Setup, schemas: ReadonlyMap<string, CustomKind>) => Promise<Front | undefined>;

export const openFront: OpenFront = () => Promise.resolve(undefined);
