import type { VNode } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { Timeline } from '../../src/api/console/wire.js';
import { usePolled } from '../data/api.js';
import { setParams, withQuery } from '../data/route.js';
import { APPEARANCE } from '../model/appearance.js';
import { type Bar, barsOf } from '../model/timeline.js';
import { counted, duration } from '../model/words.js';
import { Ago, Badge, Facts, Some } from '../parts/indicators.js';
import { Await, Notice } from '../parts/notice.js';

const COLOURS = 5;

function Line({ bar, lane }: { readonly bar: Bar; readonly lane: number }): VNode {
  const { is, name, detail, actor, replica, at, ms, failure } = bar.step;
  return (
    <details data-lane={lane}>
      <summary>
        <span class="row" style={{ paddingLeft: `calc(${bar.indent} * var(--indent, 12px))` }}>
          <span class="swatch" role="img" aria-label={replica} title={replica} />
          <span class="whole">
            {actor && is !== 'request' && <span class="muted">{actor} </span>}
            {bar.label} <span class="muted">{detail}</span>
          </span>
          {failure && <Badge appearance={{ ...APPEARANCE.Failed, label: failure }} />}
        </span>
        <span class="track">
          <span data-lane={failure ? 'failed' : lane} style={{ left: `${bar.left}%`, width: `${bar.width}%` }} />
        </span>
        <span class="number muted">{ms > 0 && duration(ms)}</span>
      </summary>
      <Facts
        of={{
          Step: `${is}: ${name} ${detail ?? ''}`,
          Actor: actor,
          Replica: replica,
          Began: `${new Date(at).toLocaleString()}, after ${duration(bar.offsetMs)}`,
          Failure: failure && `${failure}. The replica’s log has the cause, under the trace’s id.`,
        }}
      />
    </details>
  );
}

function Drawing({ trace, about }: { readonly trace: Timeline; readonly about: string | undefined }): VNode {
  const { spanMs, bars } = useMemo(() => barsOf(trace.timeline), [trace]);
  const [isFailuresOnly, setFailuresOnly] = useState(false);
  const shown = isFailuresOnly ? bars.filter(({ step }) => step.failure) : bars;
  const laneOf = (replica: string): number => trace.replicas.indexOf(replica) % COLOURS;
  return (
    <>
      <div class="row wrap">
        <h2 class="title">{trace.title}</h2>
        {trace.failures > 0 && (
          <Badge appearance={{ ...APPEARANCE.Failed, label: counted(trace.failures, 'failure') }} />
        )}
        <code class="muted push">{trace.id}</code>
      </div>
      <div class="row wrap legend muted">
        <Ago time={trace.at} />
        <span>{counted(trace.steps, 'step')}</span>
        {trace.replicas.map((replica) => (
          <span key={replica} class="row" data-lane={laneOf(replica)}>
            <span class="swatch" />
            {replica}
          </span>
        ))}
        <span class="row wrap push">
          {about && bars.length < trace.steps && (
            <>
              <span class="whole">Only the way to {about}</span>
              <button onClick={() => setParams({ q: undefined })}>Show all steps</button>
            </>
          )}
          {trace.failures > 0 && (
            <label class="row">
              <input type="checkbox" checked={isFailuresOnly} onChange={() => setFailuresOnly(!isFailuresOnly)} />
              Only failures
            </label>
          )}
        </span>
      </div>
      <div class="card timeline">
        <div class="scale" aria-hidden="true">
          <span>Step</span>
          <span class="ticks number">
            {[0, 0.5, 1].map((share) => (
              <span key={share}>{duration(share * spanMs)}</span>
            ))}
          </span>
          <span>Took</span>
        </div>
        <ol aria-label="Timeline">
          <Some of={shown} first={200}>
            {(bar) => (
              <li key={bar.step.id}>
                <Line bar={bar} lane={laneOf(bar.step.replica)} />
              </li>
            )}
          </Some>
        </ol>
        {shown.length === 0 && (
          <Notice
            icon="search"
            title={`No ${isFailuresOnly ? 'failure' : 'step'} of this trace is about ${about ?? ''}`}
          />
        )}
      </div>
    </>
  );
}

export function Trace({ id, about }: { readonly id: string; readonly about: string | undefined }): VNode {
  const loaded = usePolled<Timeline>(withQuery(`api/traces/${encodeURIComponent(id)}`, { about }));
  return (
    <Await loaded={loaded} what="the trace">
      {(trace) => <Drawing key={trace.id} trace={trace} about={about} />}
    </Await>
  );
}
