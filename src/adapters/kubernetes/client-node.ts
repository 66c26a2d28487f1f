// The build replaces this file with just the part of the library that it names: see scripts/trim-client.js.
export { KubeConfig } from '@kubernetes/client-node/dist/config.js';
