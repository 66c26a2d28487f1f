import { settleWithin } from '../../system/clock.js';
import { TraceWriter, type TraceWriterOptions } from '../../system/trace-writer.js';
import type { Observer } from '../../system/tracing.js';
import type { Metrics } from './metrics.js';
import type { Exporter, ServiceInfo } from './otlp.js';

const CLOSE_WITHIN_MS = 1000;

/** Loads OpenTelemetry only if its standard variables ask for an export. */
export async function otlpExporter(
  environment: NodeJS.ProcessEnv,
  service: ServiceInfo,
): Promise<Exporter | undefined> {
  const setting = (name: string): string | undefined => environment[`OTEL_${name}`]?.trim() || undefined;
  const endpoint = setting('EXPORTER_OTLP_TRACES_ENDPOINT') ?? setting('EXPORTER_OTLP_ENDPOINT');
  const named = (setting('TRACES_EXPORTER') ?? (endpoint ? 'otlp' : 'none')).toLowerCase().split(/\s*,\s*/);
  if (setting('SDK_DISABLED')?.toLowerCase() === 'true' || named.includes('none')) return undefined;
  // These variables are often set for a whole cluster, and for programs that have more exporters.
  const unknown = named.filter((name) => name !== 'otlp');
  if (unknown.length > 0) service.log.warn({ unknown }, 'OTEL_TRACES_EXPORTER: only otlp and none are supported');
  return named.includes('otlp') ? (await import('./otlp.js')).openOtlp(setting, service) : undefined;
}

export interface TelemetryOptions extends TraceWriterOptions {
  readonly replica: string;
  readonly metrics: Metrics;
  readonly exporter: Exporter | undefined;
}

/** Passes what the actors do to the backplane, the collector and the metrics. */
export function openTelemetry(options: TelemetryOptions): Observer & { close(): Promise<void> } {
  const { replica, metrics, exporter } = options;
  const writer = new TraceWriter(options);
  return {
    record(local) {
      const step = { ...local, replica };
      writer.add(step);
      exporter?.add(step);
    },
    time: (kind, work, ms) => metrics.time(kind, work, ms),
    started: (kind) => metrics.countStart(kind),
    close: () => settleWithin(CLOSE_WITHIN_MS, Promise.allSettled([writer.flush(), exporter?.close()])),
  };
}
