import { createLogger } from '../adapters/telemetry/logger.js';
import { startTracing } from '../adapters/telemetry/tracing.js';
import { settleWithin } from '../system/clock.js';
import { startReplica } from './replica.js';
import type { Settings } from './settings.js';
import { interruption } from './interruption.js';

const STOP_WITHIN_MS = 5000;

export async function run(settings: Settings): Promise<void> {
  const log = createLogger(settings.logLevel, settings.replicaId);
  const interrupted = interruption();
  // After an error that nothing expected, a new process is safer than this one, and its actors move in seconds.
  process.on('uncaughtException', (error) => {
    log.fatal({ err: error }, 'stopping because of an unexpected error');
    process.exit(1);
  });
  startTracing();
  const replica = await startReplica(settings, log);
  log.info({ signal: await interrupted }, 'stopping');
  await settleWithin(STOP_WITHIN_MS, replica.stop());
  log.info('stopped');
}
