import { createRequire } from 'node:module';
import path from 'node:path';

const ROOT = path.dirname(createRequire(import.meta.url).resolve('troupe/package.json'));

/** The path of a file that ships with Troupe. The build bundles modules, so none can go by its own place. */
export const packageFile = (name: string): string => path.join(ROOT, name);
