import { z } from 'zod';
import { manifestSchema } from '../../domain/manifest.js';
import { flag, part, text } from '../../resources/fields.js';
import { executorSchema } from '../../resources/ocm/work.js';

/** A key of the Secret with this id. Unless it `isWhole`, the generated value is part of a longer text. */
const generatedKeySchema = z.object({ id: z.string(), key: z.string(), isWhole: z.boolean() });

export const editionSchema = z.object({
  /** A digest of all that it was rendered from. */
  key: z.string(),
  apis: z.array(z.string()),
  /** That of its revision. Its delete hooks run as this one, whatever revision has begun since. */
  executor: executorSchema.optional(),
  /** Whether the chart generated some of its values. */
  generates: z.boolean(),
  /** Where those are in its Secrets. If it generates and does not say, that is found out at its next use. */
  generated: z.array(generatedKeySchema).optional(),
  pieces: z.array(z.object({ source: z.string(), manifest: manifestSchema })),
});

export const progressSchema = z.object({
  /** `NAMESPACE/NAME` */
  release: z.string(),
  /** The key of the edition that was last applied in full. */
  deployed: text,
  /** Whether it was Helm's first. */
  adopted: flag,
  /** What is happening, or last happened. The rest is about its hooks. */
  revision: z.string(),
  event: z.enum(['install', 'upgrade', 'rollback', 'delete', 'none']),
  /** Tells the hook objects of this event from those of earlier ones. */
  run: z.string(),
  /** The hooks and the phases that are over. */
  done: z.array(z.string()),
  /** The hook that is running or has failed, and since when, in milliseconds since 1970. */
  current: part({ hook: z.string(), since: z.number(), failure: text }),
});

/** How OCM's agent is to apply one edition's generated Secrets. `present` is what the cluster had before that edition. */
export const agentApplySchema = z.object({
  edition: z.string(),
  fieldManager: z.string(),
  present: z.array(generatedKeySchema),
});

export type GeneratedKey = z.infer<typeof generatedKeySchema>;
export type AgentApply = z.infer<typeof agentApplySchema>;
/** A chart as it was rendered for one cluster. */
export type RenderedChart = z.infer<typeof editionSchema>;
export type Progress = z.infer<typeof progressSchema>;
