import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace, TraceFlags } from '@opentelemetry/api';
import { detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  BasicTracerProvider,
  BatchSpanProcessor,
  type Sampler,
  type SpanExporter,
  TraceIdRatioBasedSampler,
} from '@opentelemetry/sdk-trace-base';
import type { Logger } from 'pino';
import { messageOf } from '../../system/errors.js';
import type { Step } from '../../system/steps.js';
import { untraced } from '../../system/tracing.js';

export interface Exporter {
  add(step: Step): void;
  close(): Promise<void>;
}

export interface ServiceInfo {
  readonly service: string;
  readonly replica: string;
  readonly log: Logger;
}

/** Reads `OTEL_<name>`. */
type Setting = (name: string) => string | undefined;

const DEFAULT_PROTOCOL = 'http/protobuf';
/** Each reads its endpoint, headers, certificates, compression and timeout from the standard variables itself. */
const PROTOCOLS = new Map<string, () => Promise<{ OTLPTraceExporter: new () => SpanExporter }>>([
  [DEFAULT_PROTOCOL, () => import('@opentelemetry/exporter-trace-otlp-proto')],
  ['http/json', () => import('@opentelemetry/exporter-trace-otlp-http')],
  ['grpc', () => import('@opentelemetry/exporter-trace-otlp-grpc')],
]);

const SPAN_KINDS: Record<Step['is'], SpanKind> = {
  event: SpanKind.CONSUMER,
  message: SpanKind.CONSUMER,
  work: SpanKind.INTERNAL,
  request: SpanKind.CLIENT,
  note: SpanKind.INTERNAL,
};

/** Every trace starts in Troupe, so deciding by its id gives all replicas what a parent-based sampler would. */
function samplerOf(setting: Setting): Sampler {
  const name = setting('TRACES_SAMPLER')?.replace(/^parentbased_/, '');
  const ratio = name === 'traceidratio' ? Number(setting('TRACES_SAMPLER_ARG') ?? 1) : Number(name !== 'always_off');
  return new TraceIdRatioBasedSampler(ratio >= 0 && ratio <= 1 ? ratio : 1);
}

/** The SDK drops spans in silence. This says so once for each outage. */
function reporting(exporter: SpanExporter, log: Logger): SpanExporter {
  let isFailing = false;
  return {
    shutdown: () => exporter.shutdown(),
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        const { error } = result;
        if (error && !isFailing) log.warn({ cause: messageOf(error) }, 'cannot export traces');
        if (!error && isFailing) log.info('traces are exported again');
        isFailing = error !== undefined;
        done(result);
      }),
  };
}

/** Backends group by a span's name, so what varies goes in attributes. */
function nameOf({ is, name, actor = '' }: Step): string {
  if (is === 'message') return `${actor.split('/')[0] ?? ''} receives`;
  return is === 'request' ? (name.split(' ')[0] ?? name) : name;
}

function attributesOf({ is, name, detail, actor, failure }: Step): Record<string, string | undefined> {
  const [first, second] = name.split(' ');
  return {
    'troupe.actor': actor,
    'troupe.detail': detail,
    'error.type': failure,
    ...(is === 'message' && { 'troupe.from': second }),
    ...(is === 'request' && { 'http.request.method': first, 'url.path': second }),
  };
}

/** Replays finished steps through the SDK, with the ids that they already have. A bad setting only stops the export. */
export async function openOtlp(
  setting: Setting,
  { service, replica, log }: ServiceInfo,
): Promise<Exporter | undefined> {
  const protocol = setting('EXPORTER_OTLP_TRACES_PROTOCOL') ?? setting('EXPORTER_OTLP_PROTOCOL') ?? DEFAULT_PROTOCOL;
  const endpoint = setting('EXPORTER_OTLP_TRACES_ENDPOINT') ?? setting('EXPORTER_OTLP_ENDPOINT');
  const load = PROTOCOLS.get(protocol);
  // Given an endpoint that it cannot read, the SDK would send to its default one.
  const isAddressed =
    endpoint === undefined || protocol === 'grpc' || (/^https?:/.test(endpoint) && URL.canParse(endpoint));
  if (!load || !isAddressed) {
    const cause = load
      ? 'OTEL_EXPORTER_OTLP_ENDPOINT is not an http or https URL'
      : `OTEL_EXPORTER_OTLP_PROTOCOL is not one of ${[...PROTOCOLS.keys()].join(', ')}`;
    log.error({ cause }, 'traces are not exported');
    return undefined;
  }
  const { OTLPTraceExporter } = await load();
  let ids = { trace: '', id: '' };
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ 'service.name': service, 'service.instance.id': replica }).merge(
      detectResources({ detectors: [envDetector] }),
    ),
    sampler: samplerOf(setting),
    idGenerator: { generateTraceId: () => ids.trace, generateSpanId: () => ids.id },
    spanProcessors: [new BatchSpanProcessor(reporting(new OTLPTraceExporter(), log))],
  });
  const tracer = provider.getTracer('troupe');
  log.info({ protocol }, 'exporting traces');
  const replay = (step: Step): void => {
    const { trace: traceId, parent: spanId, at: startTime } = (ids = step);
    const parent = spanId
      ? trace.setSpanContext(ROOT_CONTEXT, { traceId, spanId, traceFlags: TraceFlags.SAMPLED })
      : ROOT_CONTEXT;
    const span = tracer.startSpan(
      nameOf(step),
      { kind: SPAN_KINDS[step.is], startTime, attributes: attributesOf(step) },
      parent,
    );
    if (step.failure !== undefined) span.setStatus({ code: SpanStatusCode.ERROR });
    span.end(startTime + step.ms);
  };
  return { add: (step) => untraced(() => replay(step)), close: () => provider.shutdown() };
}
