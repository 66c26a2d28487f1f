import { readFileSync } from 'node:fs';
import { z } from 'zod';

const manifest = readFileSync(new URL('../../package.json', import.meta.url), 'utf8');

export const { version: VERSION, description: DESCRIPTION } = z
  .object({ version: z.string(), description: z.string() })
  .parse(JSON.parse(manifest));
