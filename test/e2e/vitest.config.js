import { defineConfig } from 'vitest/config';

const TRIMMED_CLIENT = `${process.env.E2E_FOLDER}/app/dist/adapters/kubernetes/client-node.js`;

// `npm run e2e` starts the node, and runs this in its network. The tests mostly wait for pods, so all run at once.
export default defineConfig({
  test: {
    include: ['test/e2e/*.test.ts'],
    testTimeout: 300_000,
    hookTimeout: 120_000,
    maxWorkers: 8,
    maxConcurrency: 32,
    reporters: 'verbose',
    // The image's Kubernetes client loads far sooner than the whole library.
    alias: { './client-node.js': TRIMMED_CLIENT },
    server: { deps: { external: [/\/app\/dist\//] } },
  },
});
