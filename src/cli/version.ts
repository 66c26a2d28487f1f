import { readFileSync } from 'node:fs';
import { z } from 'zod';
import { packageFile } from '../system/package-file.js';

const manifest = readFileSync(packageFile('package.json'), 'utf8');

export const { version: VERSION, description: DESCRIPTION } = z
  .object({ version: z.string(), description: z.string() })
  .parse(JSON.parse(manifest));
