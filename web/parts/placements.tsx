import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { AddonColumn, PlacementRollout, StageMeasurement, StageState } from '../../src/api/console/wire.js';
import { PAUSED } from '../model/appearance.js';
import type { Installs } from '../model/fleet.js';
import {
  appearanceOfPlacement,
  hasStages,
  NO_PROGRESS,
  type PlacementProgress,
  progressByPlacement,
} from '../model/placements.js';
import { counted, figure, period, sentence } from '../model/words.js';
import { ActionButton } from './action-button.js';
import { Icon } from './icon.js';
import { Ago, Badge, Facts, Legend, ProgressBar } from './indicators.js';

interface PlacementProps {
  readonly addon: AddonColumn;
  readonly placement: PlacementRollout;
  readonly progress: PlacementProgress;
}

const SOAK_END = { weekday: 'short', hour: '2-digit', minute: '2-digit', second: '2-digit' } as const;

function Soak({ placement: { soakMs }, progress: { soakEnds } }: PlacementProps): VNode {
  const end = soakEnds === undefined ? '' : `, until ${new Date(soakEnds).toLocaleString('en-GB', SOAK_END)}`;
  return <>{period(soakMs) + end}</>;
}

function Approval({ of: { approval, needsApproval } }: { readonly of: StageState }): VNode {
  if (!approval) return <>{needsApproval && 'Needed for each revision'}</>;
  return (
    <>
      Revision {approval.revision}
      {approval.by && ` by ${approval.by}`}
      {approval.at && (
        <span class="muted">
          , <Ago time={Date.parse(approval.at)} />
        </span>
      )}
    </>
  );
}

const VERDICT_TONES = { failed: 'bad', delayed: 'warn', measuring: 'busy' } as const;

function Measurement({ of: { expressions, verdict } }: { readonly of: StageMeasurement }): VNode {
  return (
    <>
      {expressions.map((text) => (
        <p key={text}>
          <code>{text}</code>
        </p>
      ))}
      {verdict && (
        <p class="toned" data-tone={VERDICT_TONES[verdict.is]}>
          {sentence(verdict.says)}
        </p>
      )}
    </>
  );
}

function Actions({ addon, placement: { key, name, paused, stage } }: PlacementProps): VNode {
  const pause = paused ? 'Resume' : 'Pause';
  return (
    <div class="row wrap actions">
      {stage?.awaited && (
        <ActionButton class="solid" label={`Promote to ${name}`} opens={{ is: 'promote', placement: key }}>
          <Icon name="rising" />
          Promote
        </ActionButton>
      )}
      {(addon.placements.length > 1 || paused !== addon.paused) && (
        <ActionButton label={`${pause} ${name}`} opens={{ is: paused ? 'resume' : 'pause', placement: key }}>
          <Icon name={paused ? 'play' : 'pause'} />
          {pause}
        </ActionButton>
      )}
      {addon.placements.length > 1 && (
        <ActionButton label={`Undo ${name}`} opens={{ is: 'undo', placement: key }}>
          <Icon name="undo" />
          Undo
        </ActionButton>
      )}
    </div>
  );
}

function Placement(props: PlacementProps): VNode {
  const { addon, placement, progress } = props;
  const { name, stage, running, wanted, lastGood, stalled } = placement;
  const [appearance, title] = [appearanceOfPlacement(placement, progress), `${stage ? 'Stage' : 'Placement'} ${name}`];
  return (
    <section class="card padded stack placement" aria-label={title} data-awaits={stage?.awaited !== undefined}>
      <div class="row wrap">
        <h2>{stage ? name : title}</h2>
        <Badge appearance={appearance} />
        {placement.paused && appearance !== PAUSED && <Badge appearance={PAUSED} />}
        <span class="number muted push">
          {figure(progress.counts.Ready)} of {counted(progress.total, 'cluster')} ready
        </span>
      </div>
      <ProgressBar of={progress} />
      {progress.counts.Ready < progress.total && <Legend of={progress} />}
      <Facts
        of={{
          Revision: running && (
            <>
              {running.revision} <code class="muted">{running.version}</code>
            </>
          ),
          Waits: stage?.wait && `For revision ${addon.revision}, because ${stage.wait}`,
          Halted: stage?.halt && `Because ${stage.halt}`,
          Stalled: (stage !== undefined || stalled?.message !== addon.message) && stalled?.message,
          Soak: placement.soakMs > 0 && <Soak {...props} />,
          Measurement: stage?.measurement && <Measurement of={stage.measurement} />,
          Approval: stage && (stage.needsApproval || stage.approval) && <Approval of={stage} />,
          Strategy: placement.strategy,
          'In the spec': wanted !== running?.version && wanted && <code>{wanted}</code>,
          'Last good': lastGood !== running?.version && lastGood && <code>{lastGood}</code>,
        }}
      />
      <Actions {...props} />
    </section>
  );
}

/** The add-on's Placements. If they are stages, they form a pipeline, in the order that a revision reaches them. */
export function Placements({ addon, installs }: { readonly addon: AddonColumn; readonly installs: Installs }): VNode {
  const progress = useMemo(() => progressByPlacement(installs), [installs]);
  const cards = addon.placements.map((placement) => (
    <Placement key={placement.key} {...{ addon, placement }} progress={progress.get(placement.key) ?? NO_PROGRESS} />
  ));
  if (!hasStages(addon)) return <>{cards}</>;
  return (
    <ol class="pipeline" aria-label="Stages">
      {cards.map((card) => (
        <li key={card.key as string}>{card}</li>
      ))}
    </ol>
  );
}
