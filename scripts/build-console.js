// Bundles the web console into dist/web, from where every replica serves it.
import { bundle } from './bundle.js';

await bundle({
  entryPoints: [
    'web/index.html',
    'web/icon.svg',
    'web/queues.ts',
    { in: 'web/main.tsx', out: 'console' },
    { in: 'web/styles/index.css', out: 'console' },
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: 'dist/web',
  licences: 'dist/web/licences.txt',
  minify: true,
  target: 'es2023',
  logLevel: 'warning',
});
