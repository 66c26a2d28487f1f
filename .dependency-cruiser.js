/** A change flows down this list, and each folder imports only from those before it. */
const LAYERS = [
  'system',
  'resources',
  'kube',
  'domain',
  'sources',
  'delivery',
  'registration',
  'actors',
  'adapters',
  'operations',
  'api',
  'server',
  'seaweed',
  'cli',
];

const folders = (...names) => `^src/(${names.join('|')})/`;
const forbid = (name, from, to) => ({ name, severity: 'error', from, to });

export default {
  forbidden: [
    forbid('no-cycle', {}, { circular: true }),
    ...LAYERS.slice(0, -1).map((layer, i) =>
      forbid('no-upward-import', { path: folders(layer) }, { path: folders(...LAYERS.slice(i + 1)) }),
    ),
    forbid(
      'only-seaweed-and-cli-use-the-entry-point',
      { path: '^src/', pathNot: folders('seaweed', 'cli') },
      { path: '^src/index' },
    ),
    forbid('resources-are-only-data', { path: folders('resources') }, { path: folders('system') }),
    forbid('domain-does-no-io', { path: folders('domain') }, { path: folders('kube') }),
    forbid('adapters-know-no-actors', { path: folders('adapters') }, { path: folders('actors') }),
    forbid(
      'only-adapters-use-drivers',
      { path: folders(...LAYERS.slice(0, LAYERS.indexOf('adapters')), 'seaweed') },
      { path: '^(http|https|http2|child_process)$|node_modules/(ioredis|bullmq|@kubernetes)/' },
    ),
    forbid(
      'seaweed-uses-the-public-api',
      { path: folders('seaweed') },
      { path: '^src/', pathNot: '^src/(seaweed/|index)' },
    ),
  ],
  options: { tsPreCompilationDeps: true, doNotFollow: { path: 'node_modules' } },
};
