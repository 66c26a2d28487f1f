import { ROLLOUT_HISTORY, ROLLOUT_STATE } from '../../resources/marks.js';
import { annotationOf, mapChanges } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { isClusterValues, type Pinned, pinned } from '../../resources/ocm/references.js';
import { digestOf } from '../common/status.js';
import { type Controls, controlsOf } from './controls.js';
import {
  type Course,
  courseOf,
  defaultsOf,
  isUsable,
  MANUAL,
  progressionFor,
  rollbackOf,
  type Sources,
} from './course.js';
import {
  areSame,
  type Entry,
  type History,
  historyOf,
  historyTextOf,
  originOf,
  trimmed,
  withPresent,
} from './history.js';
import { isHosted } from './progress.js';
import { type Memory, memoriesOf, rolloutStateOf } from './rollout-state.js';
import type { Selection } from './selection.js';
import { followsPlacements, usesTemplates } from './spec.js';
import { type Audience, type FleetFacts, follow, type Round, type Setting, type Turn } from './turns.js';
import { undoTextOf, wayBack } from './undo.js';

// Planning does no I/O, and has four layers:
//   course.ts   which configs a Placement's clusters should get, and at what pace
//   turns.ts    where each cluster stands on that course, and what keeps it from starting
//   rollout.ts  who starts next, given the slots and the failures
//   this file   whether to go forward or back, and what to remember for next time

export type { Turn };

export interface PlanInput extends Sources, FleetFacts {
  readonly selection: Selection;
  /** Plans just these clusters, for `amend`. `installs` then holds only theirs. */
  readonly only?: readonly string[] | undefined;
  readonly addonNamed: (name: string) => Addon | undefined;
}

export interface Rollout extends Round {
  readonly placement: string;
  /** What the spec asks for, even while that is rolled back. */
  readonly configs: readonly Pinned[];
  /** How many clusters the Placement selects, of which a later one may govern some. */
  readonly selected: number;
  /** Why the configs were rolled back, if they were. */
  readonly rejected: string | undefined;
  /** The revision that it runs instead, if it was rolled back on request. */
  readonly undoneTo: number | undefined;
  readonly memory: Memory | undefined;
}

export interface Plan {
  readonly controls: Controls;
  readonly defaults: readonly Pinned[];
  readonly rollouts: readonly Rollout[];
  readonly turns: Map<string, Turn>;
  readonly memories: ReadonlyMap<string, Memory>;
  readonly history: History;
  /** When a soak, a deadline or the window makes another plan necessary. */
  readonly recheckAt: number;
}

/** A cluster is governed by the last Placement that selects it. A template in hosted mode is left alone. */
function audiencesOf({ addon, selection, installs, only }: PlanInput): Map<string, Audience> {
  const rendered = usesTemplates(addon);
  const isOurs = (cluster: string): boolean => !(rendered && isHosted(installs.get(cluster)));
  if (!followsPlacements(addon)) {
    const clusters = [...installs.keys()].filter(isOurs);
    // No Placement selects them, and a part could not count them.
    return new Map([[MANUAL, { groups: [{ name: '', index: 0, size: 0, clusters }], isWhole: true }]]);
  }
  const audiences = [...selection.views].map(([placement, view]): [string, Audience] => {
    if (view.is !== 'decided') return [placement, { groups: [], isWhole: false }];
    const isGoverned = (cluster: string): boolean =>
      isOurs(cluster) && selection.claimsOn(cluster, installs.get(cluster)).at(-1) === placement;
    const groups = view.decisions.groups.map(({ name, index, clusters }, i) => ({
      name,
      index,
      size: clusters.length,
      // A cluster's group matters only to who starts next in a paced rollout, which no part decides.
      clusters: (only ? only.filter((cluster) => i === 0 && view.clusters.has(cluster)) : clusters).filter(isGoverned),
    }));
    return [placement, { groups, isWhole: view.decisions.complete }];
  });
  return new Map(audiences);
}

/** On a hub that was taken over, the status says whether today's configs were rolled out to the end. */
function inheritedMemory(addon: Addon, course: Course): Memory | undefined {
  const references = progressionFor(addon, course.placement)?.configReferences ?? [];
  const good = references.flatMap((each) => (each.lastKnownGoodConfig ? [pinned(each, each.lastKnownGoodConfig)] : []));
  return good.length > 0 && isUsable(course) && areSame(good, course.configs) ? { good } : undefined;
}

/** Whether the rollout has ended well, with at least one cluster that really runs the course's own configs. */
function proves({ step, turns }: Round, course: Course, audience: Audience): boolean {
  if (!step.finished || !audience.isWhole || !isUsable(course) || course.configs.length === 0) return false;
  const runsCourse = ({ wanted }: Turn): boolean =>
    areSame(
      wanted.filter((config) => !isClusterValues(config)),
      course.configs,
    );
  return [...turns].some(([name, turn]) => step.standings.get(name) === 'done' && runsCourse(turn));
}

/** Follows the spec's course, unless that has failed and the add-on asks to be rolled back. */
function steer(course: Course, memory: Memory | undefined, setting: Setting): [Round, Memory | undefined] {
  const { addon, controls, audience } = setting;
  const attempt = digestOf([course.configs, addon.spec]);
  const goBack = (kept: Memory): [Round, Memory] => [follow(rollbackOf(course, kept.good), true, setting), kept];
  // A rejection also outlasts a spec that is broken or incomplete for a while.
  if (memory?.rejected && (memory.rejected.attempt === attempt || !isUsable(course))) return goBack(memory);

  const proven = memory !== undefined && areSame(memory.good, course.configs);
  const round = follow(course, proven, setting);
  const { halt } = round.step;
  const mayGoBack = controls.rollsBack && !controls.paused && !proven && isUsable(course);
  if (memory && mayGoBack && halt?.reason === 'TooManyFailures') {
    return goBack({ good: memory.good, rejected: { attempt, why: halt.message } });
  }
  const good = proves(round, course, audience) ? [...course.configs] : memory?.good;
  return [round, good && { good }];
}

/** Goes back on request. That is remembered as a rollback is, whatever else the spec says meanwhile. */
function undone(course: Course, good: Pinned[], attempt: string, setting: Setting): [Round, Memory] {
  return [follow(rollbackOf(course, good), true, setting), { good, rejected: { attempt, why: 'it was undone' } }];
}

function outcomeOf(rollouts: readonly Rollout[]): Entry['outcome'] {
  const peopled = rollouts.filter(({ turns }) => turns.size > 0);
  const hasEnded = ({ step, memory, configs }: Rollout): boolean =>
    step.finished && memory !== undefined && areSame(memory.good, configs);
  const forward = rollouts.filter(({ undoneTo }) => undoneTo === undefined);
  if (forward.some(({ rejected }) => rejected)) return 'rolled-back';
  if (forward.some(({ step }) => step.halt)) return 'halted';
  return peopled.length > 0 && peopled.every(hasEnded) ? 'completed' : 'started';
}

/** Works out which configs every cluster should have, and whose turn it is. */
export function planRollouts(input: PlanInput): Plan {
  const { addon, addonNamed, now } = input;
  const controls = controlsOf(addon, addonNamed, now);
  const stored = memoriesOf(addon);
  const past = historyOf(addon);
  const { undo } = controls;
  const asked = new Map<string, readonly Pinned[]>();
  const rollouts = [...audiencesOf(input)].map(([placement, audience]): Rollout => {
    const course = courseOf(placement, input, controls, audience);
    if (isUsable(course) && course.configs.length > 0) asked.set(placement, course.configs);
    const setting = { ...input, controls, audience };
    const back = wayBack(undo, course, past);
    const [round, memory] =
      undo && back
        ? undone(course, back, undoTextOf(undo), setting)
        : steer(course, stored.get(placement) ?? inheritedMemory(addon, course), setting);
    return {
      ...round,
      placement,
      configs: course.configs,
      selected: audience.groups.reduce((sum, { size }) => sum + size, 0),
      problem: course.problem ?? course.missing ?? round.problem,
      rejected: memory?.rejected?.why,
      undoneTo: back && undo?.to,
      memory,
    };
  });
  const undoneTo = rollouts.find((rollout) => rollout.undoneTo !== undefined)?.undoneTo;
  const present = { configs: asked, outcome: outcomeOf(rollouts), undoneTo, ...originOf(addon, now) };
  return {
    controls,
    history: trimmed(withPresent(past, present), undo && undoneTo !== undefined ? [undo.from, undo.to] : []),
    defaults: defaultsOf(input),
    rollouts,
    turns: new Map(rollouts.flatMap(({ turns }) => [...turns])),
    memories: new Map(rollouts.flatMap(({ placement, memory }) => (memory ? [[placement, memory] as const] : []))),
    recheckAt: Math.min(controls.window.changesAt, ...rollouts.map(({ step }) => step.recheckAt)),
  };
}

/** The annotations to change before the plan is followed, if any. */
export function recordsOf(addon: Addon, { memories, history }: Plan): Record<string, string | null> | undefined {
  const live = addon.metadata.annotations;
  const state = { [ROLLOUT_STATE]: rolloutStateOf(memories) };
  const [was, is] = [historyOf(addon).at(-1), history.at(-1)];
  // A history begins with a change, so that upgrading Troupe writes nothing.
  const hasChanged = mapChanges(live, state) ?? (was?.revision !== is?.revision || was?.undoneTo !== is?.undoneTo);
  if (!hasChanged && annotationOf(addon, ROLLOUT_HISTORY) === undefined) return undefined;
  return mapChanges(live, { ...state, [ROLLOUT_HISTORY]: historyTextOf(history) });
}
