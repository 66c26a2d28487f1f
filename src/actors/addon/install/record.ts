import { InstallContext } from '../../../delivery/context.js';
import { deliveryModeOf } from '../../../domain/delivery-mode.js';
import type { ObservedState } from '../../../domain/install/action.js';
import { withVerdicts } from '../../../resources/conditions.js';
import type { Install } from '../../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../../resources/ocm/cluster.js';
import { Renders } from '../../../sources/renders.js';
import type { Assignments } from '../assignments.js';
import type { AddonContext } from '../context.js';
import type { AgentIdentities } from '../identities.js';
import type { DeliveryClient, RemovalNote } from './client.js';
import { PushClient } from './push-client.js';
import { WorkClient } from './work-client.js';

/** The observed state of a cluster that has an install. */
export type Installed = ObservedState & { readonly install: Install };

/** What the install reconcilers of one add-on share. */
export interface Dependencies {
  readonly ctx: AddonContext;
  readonly assignments: Assignments;
  readonly identities: AgentIdentities;
}

/** All that is remembered of one install between passes. Only its reconciler has it. */
export class InstallRecord {
  readonly renders: Renders;
  readonly push: PushClient;
  #works: WorkClient | undefined;

  constructor(
    private readonly ctx: AddonContext,
    private readonly cluster: string,
    enqueue: () => void,
  ) {
    this.renders = new Renders(ctx.actor, enqueue);
    this.push = new PushClient(ctx, cluster);
  }

  get works(): WorkClient {
    const { ctx } = this;
    return (this.#works ??= new WorkClient(new InstallContext(ctx.name, this.cluster, this.renders, ctx), ctx.works));
  }

  clientFor(cluster: ManagedCluster | undefined): DeliveryClient {
    if (deliveryModeOf(cluster).isDirect) return this.push;
    this.push.dismiss();
    return this.works;
  }
}

/** What a step of a reconcile works with. */
export interface ReconcileContext extends Dependencies {
  readonly record: InstallRecord;
}

/** Sets one condition of the install to true. */
export async function noteOn(ctx: AddonContext, install: Install, type: string, note: RemovalNote): Promise<void> {
  const conditions = withVerdicts(install.status?.conditions, [{ type, status: 'True', ...note }], new Date());
  await ctx.settleInstall(install, { conditions });
}
