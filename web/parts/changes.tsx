import { createContext, type VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { ChangesQuery, RevisionChanges } from '../../src/api/console/changes-wire.js';
import { inWords, isFailing } from '../../src/domain/reasons.js';
import { describeOmitted, isRemoval, type ObjectChange, type SharedEffect } from '../../src/operations/effects.js';
import { type Loaded, usePolled } from '../data/api.js';
import { withQuery } from '../data/route.js';
import { APPEARANCE, type Tone } from '../model/appearance.js';
import { causesOf } from '../model/causes.js';
import type { Installs } from '../model/fleet.js';
import { counted, sentence } from '../model/words.js';
import { Callout, Chips, Some } from './indicators.js';
import { Await } from './notice.js';

/** The cells of the add-on whose page this is. */
export const Cells = createContext<Installs>(new Map());

const CLUSTERS_SHOWN = 12;

const VERBS: Readonly<Record<ObjectChange['is'], readonly [string, Tone]>> = {
  created: ['Created', 'good'],
  changed: ['Changed', 'warn'],
  deleted: ['Deleted', 'bad'],
  kept: ['Kept', 'busy'],
};

function ObjectLine({ change: { is, object, remark, fields } }: { readonly change: ObjectChange }): VNode {
  const [verb, tone] = VERBS[is];
  return (
    <li>
      <p>
        <strong class="toned" data-tone={tone}>
          {verb}
        </strong>{' '}
        {object} {remark && <span class="muted">({remark})</span>}
      </p>
      <ul class="fields">
        <Some of={fields} first={8}>
          {({ path, from, to }) => (
            <li key={path}>
              <code class="muted">{path}</code>
              {from !== undefined && <del>{from}</del>}
              {to !== undefined && <ins>{to}</ins>}
            </li>
          )}
        </Some>
      </ul>
    </li>
  );
}

/** What goes comes first, and is never behind a button. */
export function Objects({ of: { objects = [], held, note } }: { readonly of: SharedEffect }): VNode {
  const line = (change: ObjectChange): VNode => <ObjectLine change={change} />;
  return (
    <>
      {[held, note].map((text) => text && <Warning key={text} text={text} />)}
      <ul class="stack objects">
        {objects.filter(isRemoval).map(line)}
        <Some of={objects.filter((each) => !isRemoval(each))} first={12}>
          {line}
        </Some>
      </ul>
    </>
  );
}

export function Warning({ text }: { readonly text: string }): VNode {
  return (
    <Callout tone="warn" icon="alert">
      <p>{sentence(text)}.</p>
    </Callout>
  );
}

export function Withheld({ why }: { readonly why: string | undefined }): VNode | null {
  if (why === undefined) return null;
  return (
    <Callout tone="quiet" icon="lock">
      <p>Some of this is withheld: {why}.</p>
    </Callout>
  );
}

/** What is wrong on these clusters now. People often undo before a deadline has made it a failure. */
function Troubles({ on }: { readonly on: readonly string[] }): VNode {
  const names = new Set(on);
  const unwell = [...useContext(Cells)].filter(
    ([name, { state }]) => names.has(name) && (isFailing(state) || state === 'Progressing'),
  );
  return (
    <>
      {causesOf(new Map(unwell))
        .slice(0, 3)
        .map(({ state, why, clusters }) => (
          <Callout key={state + why} tone={APPEARANCE[state].tone} icon={APPEARANCE[state].icon}>
            <p>
              <strong>
                {counted(clusters.length, 'cluster')} {inWords(state)}.
              </strong>{' '}
              On {clusters[0]}: {why}
            </p>
          </Callout>
        ))}
    </>
  );
}

function Report({ of: report }: { readonly of: RevisionChanges }): VNode {
  const { groups, omitted, unchanged } = report;
  return (
    <>
      {groups.map((group) => (
        <div key={group.cluster} class="stack group">
          <h3>
            {group.is === 'gain' ? 'First installed' : 'Changes'} on {counted(group.clusters.length, 'cluster')}
            {group.isExample && `, as shown for ${group.cluster}`}
          </h3>
          <Chips of={group.clusters} first={CLUSTERS_SHOWN} />
          <Objects of={group} />
        </div>
      ))}
      {omitted.length > 0 && (
        <div class="stack group">
          <Warning text={describeOmitted(omitted.length)} />
          <Chips of={omitted} first={CLUSTERS_SHOWN} />
        </div>
      )}
      {groups.length + omitted.length === 0 ? (
        <p class="muted">No cluster’s objects change.</p>
      ) : (
        unchanged > 0 && <p class="muted">Nothing changes on {counted(unchanged, 'other cluster')}.</p>
      )}
      <Withheld why={report.withheld} />
    </>
  );
}

/**
 * What an action would change follows the clusters, and the rest is read once. An answer is never shown for another `version`,
 * which stands for whatever else it depends on.
 */
export function useChanges(addon: string, query: ChangesQuery | undefined, version?: string): Loaded<RevisionChanges> {
  const params = Object.entries<string | number | undefined>(query ?? {}).map(
    ([key, value]) => [key, value?.toString()] as const,
  );
  const path = query && withQuery(`api/rollouts/${addon}/changes`, { ...Object.fromEntries(params), version });
  const isAction = query?.of === 'undo' || query?.of === 'promotion';
  return usePolled<RevisionChanges>(path, { until: () => !isAction });
}

interface ChangesProps {
  readonly loaded: Loaded<RevisionChanges>;
  /** What to show above the report. */
  readonly children?: (report: RevisionChanges) => VNode;
}

/** Which clusters change, and how. */
export function Changes({ loaded, children }: ChangesProps): VNode {
  return (
    <section class="stack changes" aria-label="Changes">
      <Await loaded={loaded} what="the changes">
        {(report) => (
          <>
            {children?.(report)}
            <Report of={report} />
          </>
        )}
      </Await>
    </section>
  );
}

/** The same for a promotion or an undo, with what is wrong on those clusters. */
export function ActionChanges({ loaded }: Pick<ChangesProps, 'loaded'>): VNode {
  return (
    <Changes loaded={loaded}>
      {({ groups, omitted }) => <Troubles on={[...groups.flatMap(({ clusters }) => clusters), ...omitted]} />}
    </Changes>
  );
}
