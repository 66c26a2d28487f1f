import type { VNode } from 'preact';
import { linkTo, type Params } from '../data/route.js';
import { appearancesOf, byUrgency } from '../model/appearance.js';
import { type Fleet, installsOf, tallyOf } from '../model/fleet.js';
import { Badge, ProgressBar, Share } from '../parts/indicators.js';
import { Notice } from '../parts/notice.js';
import { Rollout } from './rollout.js';

export function RolloutsPage({ fleet, params }: { readonly fleet: Fleet; readonly params: Params }): VNode {
  const chosen = fleet.addons.get(params.addon ?? '');
  if (chosen) return <Rollout key={chosen.name} addon={chosen} installs={installsOf(fleet, chosen.name)} />;
  if (params.addon !== undefined) {
    return (
      <Notice icon="search" title={`There is no add-on ${params.addon}`}>
        <a href={linkTo('rollouts')}>See all rollouts</a>
      </Notice>
    );
  }
  if (fleet.addons.size === 0) {
    return (
      <Notice icon="rising" title="No add-ons yet">
        <p>Apply a ClusterManagementAddOn to the hub, and its rollout appears here.</p>
      </Notice>
    );
  }
  return (
    <div class="page">
      <h1>Rollouts</h1>
      <div class="card">
        <table>
          <thead>
            <tr>
              <th>Add-on</th>
              <th>State</th>
              <th colSpan={2}>Ready</th>
              <th>Why</th>
            </tr>
          </thead>
          <tbody>
            {byUrgency(fleet.addons.values()).map((addon) => (
              <tr key={addon.name} data-awaits={addon.awaitsApproval}>
                <td class="number">
                  <a href={linkTo('rollouts', { addon: addon.name })}>{addon.name}</a>
                </td>
                <td>
                  <div class="row wrap">
                    {appearancesOf(addon).map((each) => (
                      <Badge key={each.label} appearance={each} />
                    ))}
                  </div>
                </td>
                <td class="progress">
                  <ProgressBar of={tallyOf(addon, installsOf(fleet, addon.name))} />
                </td>
                <td>
                  <Share of={tallyOf(addon, installsOf(fleet, addon.name))} />
                </td>
                <td class="says muted">{addon.message}</td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </div>
  );
}
