import type { VNode } from 'preact';
import { useContext, useMemo } from 'preact/hooks';
import type { AddonColumn, RolloutDetail } from '../../src/api/console/wire.js';
import { inWords } from '../../src/domain/reasons.js';
import { Controls, useControls, useRollout } from '../data/controls.js';
import { linkTo } from '../data/route.js';
import { APPEARANCE, appearanceOf, appearancesOf } from '../model/appearance.js';
import { causesOf, versionsOf } from '../model/causes.js';
import { type Installs, tallyOf } from '../model/fleet.js';
import { hasStages } from '../model/placements.js';
import { searchFor } from '../model/search.js';
import { counted, figure } from '../model/words.js';
import { Denial } from '../parts/action-button.js';
import { ActionDialog, Buttons } from '../parts/actions.js';
import { Cells, Warning } from '../parts/changes.js';
import { Comparison, History } from '../parts/history.js';
import { Badge, Callout, Facts, Legend, ProgressBar, Some } from '../parts/indicators.js';
import { Await } from '../parts/notice.js';
import { ownerOf } from '../parts/panel.js';
import { Placements } from '../parts/placements.js';

interface RolloutProps {
  readonly addon: AddonColumn;
  readonly installs: Installs;
}

function Progress({ addon, installs }: RolloutProps): VNode {
  const tally = tallyOf(addon, installs);
  return (
    <section class="card padded stack" aria-label="Progress">
      <div class="row wrap">
        <p>
          <span class="headline number">{figure(tally.counts.Ready)}</span>
          <span class="muted"> of {counted(tally.total, 'cluster')} ready</span>
        </p>
        <div class="row legend push">
          <a href={linkTo('fleet', { q: searchFor('addon', addon.name) })}>In the matrix</a>
          <a href={linkTo('traces', { q: addon.name })}>Traces</a>
        </div>
      </div>
      <ProgressBar of={tally} thick />
      <Legend of={tally} />
    </section>
  );
}

function Causes({ addon, installs }: RolloutProps): VNode | null {
  const causes = useMemo(() => causesOf(installs), [installs]);
  if (causes.length === 0) return null;
  return (
    <section class="card padded stack">
      <h2>Why clusters are behind</h2>
      <ul class="stack causes">
        <Some of={causes} first={10}>
          {({ state, why, clusters }) => (
            <li key={state + why}>
              <Badge appearance={{ ...APPEARANCE[state], label: `${figure(clusters.length)} ${inWords(state)}` }} />
              <p>{why}</p>
              <ul class="chips">
                <Some of={clusters} first={12}>
                  {(cluster) => (
                    <li key={cluster}>
                      <a class="chip" href={linkTo('fleet', { cluster, addon: addon.name })}>
                        {cluster}
                      </a>
                    </li>
                  )}
                </Some>
              </ul>
            </li>
          )}
        </Some>
      </ul>
    </section>
  );
}

function Plan({ addon, installs, owners }: RolloutProps & Partial<Pick<RolloutDetail, 'owners'>>): VNode {
  const versions = useMemo(() => versionsOf(installs), [installs]);
  const settings = { Replica: owners && ownerOf(`addon/${addon.name}`, owners), ...addon.controls };
  return (
    <div class="stack">
      {versions.length > 0 && (
        <section class="card padded stack">
          <h2>Versions given out</h2>
          <ul class="stack">
            <Some of={versions} first={6}>
              {([version, clusters]) => (
                <li key={version} class="row">
                  <code>{version}</code>
                  <span class="number muted push">{counted(clusters, 'cluster')}</span>
                </li>
              )}
            </Some>
          </ul>
        </section>
      )}
      {!hasStages(addon) && <Placements addon={addon} installs={installs} />}
      {Object.values(settings).some(Boolean) && (
        <section class="card padded" aria-label="Settings">
          <Facts of={settings} />
        </section>
      )}
    </div>
  );
}

function Page({ addon, installs }: RolloutProps): VNode {
  const { rights, dialog, open } = useContext(Controls);
  const loaded = useRollout();
  const appearance = appearanceOf(addon);
  return (
    <div class="page">
      <div class="row wrap">
        <h1>{addon.name}</h1>
        {appearancesOf(addon).map((each) => (
          <Badge key={each.label} appearance={each} />
        ))}
        <Buttons addon={addon} detail={loaded.value} open={open} />
      </div>
      {rights?.denial && <Denial why={rights.denial} role="status" />}
      {addon.description && <p class="muted">{addon.description}</p>}
      {addon.message && addon.reason !== 'Completed' && (
        <Callout tone={appearance.tone} icon={appearance.icon}>
          <p>{addon.message}</p>
        </Callout>
      )}
      {addon.warning && <Warning text={addon.warning} />}
      {hasStages(addon) && <Placements addon={addon} installs={installs} />}
      <div class="columns">
        <div class="stack">
          <Progress addon={addon} installs={installs} />
          <Causes addon={addon} installs={installs} />
          {loaded.value && <Comparison detail={loaded.value} />}
          <section class="card padded stack">
            <h2>History</h2>
            <Await loaded={loaded} what="the history">
              {(detail) => <History detail={detail} />}
            </Await>
          </section>
        </div>
        <Plan addon={addon} installs={installs} owners={loaded.value?.owners} />
      </div>
      {dialog && <ActionDialog dialog={dialog} addon={addon} />}
    </div>
  );
}

export function Rollout(props: RolloutProps): VNode {
  return (
    <Controls.Provider value={useControls(props.addon)}>
      <Cells.Provider value={props.installs}>
        <Page {...props} />
      </Cells.Provider>
    </Controls.Provider>
  );
}
