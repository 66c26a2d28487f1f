// What a replica and the console say to each other. Both come from one build, so this is no public API.
// The browser's code imports this file, so it holds nothing but types, and imports none from a file that needs Node.

import type { StateName } from '../../domain/reasons.js';
import type { HeldRemoval } from '../../domain/removal/held-removal.js';
import type { ControlState } from '../../operations/addon-preconditions.js';
import type { Condition } from '../../resources/conditions.js';
import type { ReplicaView } from '../../system/inspector.js';

export type { PlacedStep, Timeline, TraceSummary } from '../../system/steps.js';

export interface Viewer {
  readonly user: string;
  readonly isAdministrator: boolean;
  readonly hasQueues: boolean;
}

/** One add-on's state on one cluster. */
export interface InstallCell {
  readonly state: StateName;
  readonly why: string;
  /** What it has been given, if anything. */
  readonly version: string;
  /** The key of the Placement that governs it. */
  readonly placement?: string | undefined;
  readonly soakEnds?: number | undefined;
}

export interface ClusterRow {
  readonly name: string;
  /** Why it is offline, if it is. */
  readonly outage?: string | undefined;
  readonly paused: boolean;
  readonly labels: Readonly<Record<string, string>>;
  readonly kubernetes?: string | undefined;
}

export interface StageMeasurement {
  readonly expressions: readonly string[];
  /** What has been found, for as long as a revision is being measured. */
  readonly verdict?: { readonly is: 'failed' | 'delayed' | 'measuring'; readonly says: string } | undefined;
}

export interface StageState {
  readonly measurement?: StageMeasurement | undefined;
  readonly needsApproval: boolean;
  /** Why the newest revision has not entered, for use after "because". */
  readonly wait?: string | undefined;
  /** Why the one that has entered goes no further, if an earlier stage is the reason. */
  readonly halt?: string | undefined;
  /** Present if it waits for nothing but a person. */
  readonly awaited?: { readonly id: string; readonly revision: number } | undefined;
  readonly approval?: { readonly revision: number; readonly by?: string | undefined; readonly at?: string } | undefined;
}

export interface PlacementRollout {
  /** `NAMESPACE/NAME`. */
  readonly key: string;
  /** What people call it. */
  readonly name: string;
  /** By name, or with the whole add-on. */
  readonly paused: boolean;
  readonly strategy: string;
  readonly wanted: string;
  readonly lastGood: string;
  readonly soakMs: number;
  /** What its clusters are being given. The history may have forgotten the number. */
  readonly running?: { readonly revision: number | undefined; readonly version: string } | undefined;
  readonly stalled?: { readonly reason: string; readonly message: string } | undefined;
  readonly stage?: StageState | undefined;
}

export interface AddonColumn {
  readonly name: string;
  readonly description?: string | undefined;
  /** Of an annotation that has no effect. */
  readonly warning?: string | undefined;
  /** The reason and the message of its `Ready` condition. */
  readonly reason: string;
  readonly message: string;
  readonly paused: boolean;
  readonly held: boolean;
  /** The id of the removal that was last approved. */
  readonly approvedRemoval?: string | undefined;
  /** How many selected clusters have no install, and are too many to be named and get a cell. */
  readonly unlisted: number;
  /** The newest, or 0. */
  readonly revision: number;
  readonly awaitsApproval: boolean;
  /** Stages come in their order. */
  readonly placements: readonly PlacementRollout[];
  /** The annotations that control its rollouts. */
  readonly controls: Readonly<Record<string, string>>;
}

/** Most installs of an add-on have the same cell, so each cell is sent once. Without one, they are gone. */
export interface InstallGroup {
  readonly addon: string;
  readonly cell?: InstallCell | undefined;
  readonly clusters: readonly string[];
}

export interface Changed<T> {
  readonly put: readonly T[];
  readonly gone: readonly string[];
}

export interface FleetChanges {
  readonly clusters: Changed<ClusterRow>;
  readonly addons: Changed<AddonColumn>;
  readonly installs: readonly InstallGroup[];
}

/** One line of the fleet's stream. The first that has `changes` holds the whole fleet. */
export interface FleetUpdate {
  readonly changes?: FleetChanges | undefined;
  /** Why the replica cannot follow the hub just now. */
  readonly problem?: string | undefined;
}

/** What a cell, or a cluster's name, opens to. */
export interface Detail {
  readonly conditions: readonly Condition[];
  /** The version that was last applied in full. */
  readonly applied: string;
  /** The replicas that run its actors. There are none for a viewer who may not know. */
  readonly owners:
    | { readonly is: 'known'; readonly byActor: Readonly<Record<string, string>> }
    | { readonly is: 'unknown'; readonly why: string };
}

export interface RevisionLine {
  readonly revision: number;
  readonly versions: readonly string[];
  readonly outcome: 'started' | 'halted' | 'rolled-back' | 'partial' | 'completed';
  /** What went wrong, and which clusters it ended without. */
  readonly notes: readonly string[];
  readonly at?: string | undefined;
  readonly cause?: string | undefined;
  readonly undoneTo?: number | undefined;
  /** The earlier revision to compare it with: the last good one, if there is one. */
  readonly since?: number | undefined;
  /** The Placements whose clusters are being given it. */
  readonly inForce: 'all' | readonly string[];
  readonly whyNoReturn?: string | undefined;
  readonly approvals: readonly { readonly stage: string; readonly by?: string | undefined; readonly at: string }[];
}

export interface RolloutDetail extends Pick<Detail, 'owners'> {
  /** Oldest first. The spec asks for the last. */
  readonly revisions: readonly RevisionLine[];
  /** Where the undo that was asked about would go, or why it would be refused. */
  readonly undo:
    | {
        readonly is: 'allowed';
        readonly from: number;
        readonly to: number;
        /** The Placements that it is for, if it is not for all, each with the revision that it returns to. */
        readonly undos: readonly {
          readonly from: number;
          readonly to: number;
          readonly placement?: string | undefined;
        }[];
        /** The keys of the Placements whose configs it changes. */
        readonly moved: readonly string[];
        /** Whether the add-on has this very undo already. */
        readonly isDone: boolean;
      }
    | { readonly is: 'refused' | 'unknown-revision'; readonly why: string };
  /** The spec has then made no revision, and the last in `revisions` is from before it. */
  readonly isSpecInvalid: boolean;
  /** The add-on as it was read for this. An action sends it back as `expected`. */
  readonly state: ControlState;
}

export interface Rights {
  /** The right that the viewer lacks to act on an add-on, if they lack one. */
  readonly denial?: string | undefined;
}

export type Hold = Omit<HeldRemoval, 'addon'>;

export interface ReplicaCard extends Omit<ReplicaView, 'actors'> {
  readonly actors: readonly string[];
  /** Batches of mail that it has not read. */
  readonly backlog: number;
}
