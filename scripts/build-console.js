// Bundles the web console into dist/web, from where every replica serves it.
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

await build({
  absWorkingDir: fileURLToPath(new URL('..', import.meta.url)),
  entryPoints: [
    'web/index.html',
    'web/icon.svg',
    'web/queues.ts',
    { in: 'web/main.tsx', out: 'console' },
    { in: 'web/styles/index.css', out: 'console' },
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: 'dist/web',
  bundle: true,
  minify: true,
  target: 'es2023',
  logLevel: 'warning',
});
