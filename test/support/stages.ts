import { expect } from 'vitest';
import { historyOf } from '../../src/domain/rollout/history.js';
import { withApproval } from '../../src/domain/rollout/approvals.js';
import { undoTargetOf } from '../../src/domain/rollout/undo-target.js';
import * as o from './objects.js';
import { HEALTHY, Planning } from './planning.js';

export const STAGES = 'troupe.dev/stages';
export const APPROVE = 'troupe.dev/approve-stage';

/** Adds what people do with stages to `Planning`, or to a class that extends it. */
export const withStages = (Base = Planning) =>
  class extends Base {
    /** `clusters` has each Placement's. */
    constructor(clusters, options) {
      super([], { placements: Object.keys(clusters), ...options, annotations: { ...options?.annotations } });
      for (const [placement, names] of Object.entries(clusters)) this.decide(placement, { '': names });
    }

    stage(name) {
      return this.think().stages.get(`default/${name}`);
    }

    entry(name) {
      return this.addon.spec.installStrategy.placements.find((each) => each.name === name);
    }

    approve(stage, by) {
      this.annotate({ [APPROVE]: withApproval(this.addon, { stage, id: this.stage(stage).wait.id, by }) });
      return this.step();
    }

    heal(...clusters) {
      return this.report(HEALTHY, ...clusters);
    }

    ask(request) {
      const target = undoTargetOf(this.addon, request);
      if (target.is !== 'allowed') throw new Error(target.why);
      this.annotate({ 'troupe.dev/undo': target.annotation ?? undefined });
      return this.step();
    }

    get outcomes() {
      return historyOf(this.addon).map(({ outcome }) => outcome);
    }
  };

export const Staged = withStages();
export const AUTO = { 'troupe.dev/rollback': 'auto' };
const ONE_BY_ONE = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
export const templateRef = (name) => ({ group: o.ADDON, resource: 'addontemplates', name });

/** At version 1 on a (dev), b (staging), and c and d (prod), which takes one cluster at a time. */
export function running(stages = 'dev, staging, prod:approve', annotations = {}) {
  const fleet = new Staged({ dev: ['a'], staging: ['b'], prod: ['c', 'd'] }, { annotations });
  fleet.entry('prod').rolloutStrategy = ONE_BY_ONE;
  fleet.finish().annotate({ [STAGES]: stages ?? undefined });
  fleet.step(3600);
  return fleet;
}

export function awaiting(annotations) {
  const fleet = running(undefined, annotations);
  fleet.publish('v2');
  expect(fleet.finish().versions).toBe('2211');
  return fleet;
}

/** Version 2 has begun in prod. */
export function promoted(annotations) {
  const fleet = awaiting(annotations);
  expect(fleet.approve('prod')).toBe('2221');
  return fleet;
}
