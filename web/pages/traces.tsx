import type { VNode } from 'preact';
import type { TraceSummary } from '../../src/api/console/wire.js';
import { usePolled, useSettled } from '../data/api.js';
import { linkTo, type Params, setParams, withQuery } from '../data/route.js';
import { APPEARANCE } from '../model/appearance.js';
import { counted, duration, figure } from '../model/words.js';
import { Ago, Badge } from '../parts/indicators.js';
import { Await, Notice } from '../parts/notice.js';
import { Search } from '../parts/search.js';
import { Trace } from './trace.js';

/** `troupe trace` lists the first twelve digits. */
const TRACE_ID = /^([0-9a-f]{12}|[0-9a-f]{32})$/;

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
              <td class="says clip">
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

function Recent({ params: { q = '', failed } }: { readonly params: Params }): VNode {
  const about = useSettled(q.trim(), 300);
  const loaded = usePolled<TraceSummary[]>(withQuery('api/traces', { about, failed }));
  return (
    <div class="page">
      <div class="row wrap">
        <h1>Traces</h1>
        <div class="segments push" role="group" aria-label="Which traces to show">
          <button aria-pressed={!failed} onClick={() => setParams({ failed: undefined })}>
            All
          </button>
          <button aria-pressed={Boolean(failed)} onClick={() => setParams({ failed: 'only' })}>
            With failures
          </button>
        </div>
        <Search value={q} label="Cluster, add-on, actor or trace id" />
      </div>
      <Await loaded={loaded} what="the traces">
        {(traces) =>
          traces.length > 0 ? (
            <Table traces={traces} about={about} />
          ) : (
            <Notice icon="pulse" title={about || failed ? 'No recent trace matches' : 'No traces yet'}>
              <p>Each change on the hub leaves one, and the newest are kept. A search needs the whole name.</p>
            </Notice>
          )
        }
      </Await>
    </div>
  );
}

export function TracesPage({ params }: { readonly params: Params }): VNode {
  const pasted = params.q?.trim() ?? '';
  if (params.id) return <Trace id={params.id} about={params.q} />;
  return TRACE_ID.test(pasted) ? <Trace id={pasted} about={undefined} /> : <Recent params={params} />;
}
