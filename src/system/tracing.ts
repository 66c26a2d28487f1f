import { type Attributes, context, propagation, ROOT_CONTEXT, SpanStatusCode, trace } from '@opentelemetry/api';

/** W3C trace headers, as they travel in mail and in requests. */
export type TraceCarrier = Record<string, string>;

const tracer = trace.getTracer('troupe');

export function currentTrace(): TraceCarrier {
  const carrier: TraceCarrier = {};
  propagation.inject(context.active(), carrier);
  return carrier;
}

/** Runs `work` in a span that continues the carried trace, or starts one if the carrier is empty. */
export function traced<T>(
  name: string,
  parent: TraceCarrier,
  attributes: Attributes,
  work: () => T,
): Promise<Awaited<T>> {
  const parentContext = propagation.extract(ROOT_CONTEXT, parent);
  return tracer.startActiveSpan(name, { attributes }, parentContext, async (span): Promise<Awaited<T>> => {
    try {
      return await work();
    } catch (error) {
      span.setStatus({ code: SpanStatusCode.ERROR });
      throw error;
    } finally {
      span.end();
    }
  });
}

/** Keeps long-lived work, such as a watch or a timer, out of the trace that happened to start it. */
export function untraced<T>(work: () => T): T {
  return context.with(ROOT_CONTEXT, work);
}
