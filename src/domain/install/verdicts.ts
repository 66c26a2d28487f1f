import type { Verdict } from '../../resources/conditions.js';
import { APPLIED, PROGRESSING } from './progress.js';

export const verdict = (type: string, status: Verdict['status'], reason: string, message: string): Verdict => ({
  type,
  status,
  reason,
  message,
});
export const progressing = (message: string): Verdict => verdict(PROGRESSING, 'True', 'Progressing', message);
export const failed = (message: string): Verdict => verdict(PROGRESSING, 'False', 'Failed', message);
export const COMPLETED = verdict(PROGRESSING, 'False', 'Completed', 'Its configs are applied');
export const ALL_APPLIED = verdict(APPLIED, 'True', 'AddonManifestApplied', 'Every manifest is applied');
