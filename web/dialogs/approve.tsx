import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import type { AddonColumn, Hold } from '../../src/api/console/wire.js';
import { usePolled } from '../data/api.js';
import { Controls } from '../data/controls.js';
import { approvalOffer } from '../model/actions.js';
import { inOrder } from '../model/fleet.js';
import { counted, figure } from '../model/words.js';
import { Chips } from '../parts/indicators.js';
import { Await } from '../parts/notice.js';
import { Confirm } from './confirm.js';
import { StillPaused } from './facts.js';

function ClusterList({
  of,
  outcome,
}: {
  readonly of: readonly { readonly name: string }[];
  readonly outcome: string;
}): VNode | null {
  if (of.length === 0) return null;
  return (
    <section class="stack">
      <h3>
        {outcome} on {counted(of.length, 'cluster')}
      </h3>
      <Chips of={of.map(({ name }) => name).sort(inOrder)} first={200} />
    </section>
  );
}

export function Approve({ addon }: { readonly addon: AddonColumn }): VNode {
  const loaded = usePolled<Hold>(`api/holds/${addon.name}`, { when: useContext(Controls).when });
  const hold = addon.held && loaded.value?.exact && loaded.failure?.status !== 404 ? loaded.value : undefined;
  const isRevision = hold?.clusters.length === 0;
  const removal = hold ? `Remove from ${counted(hold.clusters.length, 'cluster')}` : 'Remove';
  return (
    <Confirm
      action="approve"
      title={isRevision ? `Approve this revision of ${addon.name}?` : `Approve removing ${addon.name}?`}
      offer={approvalOffer(addon, hold)}
      button={isRevision ? 'Roll it out' : removal}
    >
      {addon.held && (
        <Await loaded={{ ...loaded, value: hold }} what="the clusters that would lose it">
          {({ clusters, revisions, deletesData, installs, why, remedy, paused }) => (
            <>
              {clusters.length > 0 && (
                <p>
                  {figure(clusters.length)} of {counted(installs, 'install')} would go. They are held because {why}.
                </p>
              )}
              {revisions[0] && (
                <p>
                  A revision waits on {counted(revisions.length, 'cluster')}, because {revisions[0].why}. An approval
                  also counts for the clusters that get it later.
                </p>
              )}
              <p>
                {deletesData
                  ? 'Claims and volumes are deleted too, because the add-on has troupe.dev/delete-data.'
                  : 'Claims, volumes and the passwords that open them are kept, unless their manifests say otherwise.'}{' '}
                {remedy}.
              </p>
              <ClusterList outcome="It gets the revision" of={revisions.map(({ cluster }) => ({ name: cluster }))} />
              <ClusterList
                outcome="Its objects are deleted"
                of={clusters.filter(({ keepsObjects }) => !keepsObjects)}
              />
              <ClusterList outcome="Its objects stay" of={clusters.filter(({ keepsObjects }) => keepsObjects)} />
              {paused && <StillPaused what="The add-on" />}
            </>
          )}
        </Await>
      )}
    </Confirm>
  );
}
