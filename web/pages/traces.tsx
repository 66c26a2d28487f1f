import type { VNode } from 'preact';
import type { TraceSummary } from '../../src/api/console/wire.js';
import { isTraceId, namesTrace } from '../../src/system/trace-id.js';
import { usePolled, useSettled } from '../data/api.js';
import { linkTo, type Params, setParams, withQuery } from '../data/route.js';
import { APPEARANCE } from '../model/appearance.js';
import { counted, duration, figure } from '../model/words.js';
import { Ago, Badge } from '../parts/indicators.js';
import { Await, Notice } from '../parts/notice.js';
import { Search } from '../parts/search.js';
import { Trace } from './trace.js';

function Table({ traces, about }: { readonly traces: readonly TraceSummary[]; readonly about: string }): VNode {
  return (
    <div class="card">
      <table>
        <thead>
          <tr>
            <th>Change</th>
            <th>When</th>
            <th>Took</th>
            <th>Steps</th>
            <th>Replicas</th>
            <th>Failures</th>
          </tr>
        </thead>
        <tbody>
          {traces.map(({ id, title, at, ms, steps, replicas, failures }) => (
            <tr key={id}>
              <td class="says">
                <a href={linkTo('traces', { id, q: about })}>{title}</a>
              </td>
              <td class="muted">
                <Ago time={at} />
              </td>
              <td class="number">{duration(ms)}</td>
              <td class="number">{figure(steps)}</td>
              <td class="muted">{replicas.length > 2 ? counted(replicas.length, 'replica') : replicas.join(', ')}</td>
              <td>{failures > 0 && <Badge appearance={{ ...APPEARANCE.Failed, label: figure(failures) }} />}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Found({ params: { q = '', failed } }: { readonly params: Params }): VNode {
  const about = useSettled(q.trim(), 300);
  const loaded = usePolled<TraceSummary[]>(withQuery('api/traces', { about, failed }));
  const draw = (traces: readonly TraceSummary[]): VNode => {
    const [first] = traces;
    if (first && traces.length === 1 && namesTrace(about, first.id)) return <Trace id={first.id} about={undefined} />;
    if (first) return <Table traces={traces} about={about} />;
    return (
      <Notice icon="pulse" title={about || failed ? 'No recent trace matches' : 'No traces yet'}>
        {isTraceId(about) && !failed && <p>No trace with this id is kept.</p>}
        <p>Each change on the hub leaves one, and the newest are kept. A search needs the whole name.</p>
      </Notice>
    );
  };
  return (
    <Await loaded={loaded} what="the traces">
      {draw}
    </Await>
  );
}

function Chosen({ id, search }: { readonly id: string; readonly search: string }): VNode {
  if (isTraceId(id)) return <Trace id={id} about={namesTrace(search, id) ? undefined : search} />;
  return (
    <Notice icon="search" title="There is no such trace">
      <p>A trace’s id has 32 hexadecimal digits, and the first six or more will do.</p>
    </Notice>
  );
}

/** The search stays in place whatever is shown below it, so that a mistake can be corrected. */
export function TracesPage({ params }: { readonly params: Params }): VNode {
  const { id, q = '', failed } = params;
  return (
    <div class="page">
      <div class="row wrap">
        <h1>Traces</h1>
        {id ? (
          <a class="push" href={linkTo('traces', { q })}>
            Back to the list
          </a>
        ) : (
          <div class="segments push" role="group" aria-label="Which traces to show">
            <button aria-pressed={!failed} onClick={() => setParams({ failed: undefined })}>
              All
            </button>
            <button aria-pressed={Boolean(failed)} onClick={() => setParams({ failed: 'only' })}>
              With failures
            </button>
          </div>
        )}
        <Search value={q} label="Cluster, add-on, actor or trace id" also={{ id: undefined }} />
      </div>
      {id ? <Chosen id={id} search={q.trim()} /> : <Found params={params} />}
    </div>
  );
}
