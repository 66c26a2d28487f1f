import { type Logger, pino } from 'pino';
import { currentSpan } from '../../system/tracing.js';

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;

/** One JSON object a line, on standard output, with the id of the trace that it belongs to. */
export function createLogger(level: (typeof LOG_LEVELS)[number], replica: string): Logger {
  return pino({
    level,
    base: { replica },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (label) => ({ level: label }) },
    mixin: () => ({ traceId: currentSpan()?.traceId }),
  });
}
