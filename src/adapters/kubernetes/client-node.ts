// The build keeps only the part of the library that this names: see scripts/build.js.
export { KubeConfig } from '@kubernetes/client-node/dist/config.js';
