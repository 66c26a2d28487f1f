import { digestOf } from '../../resources/hash.js';
import { APPROVE_STAGE } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { fingerprintOf, type Pinned } from '../../resources/ocm/references.js';
import { InvalidField } from '../../resources/selectors.js';
import { entriesIn } from './stages.js';

const NAME_LIMIT = 200;
const ENTRY = /^([^\s=]+)\s*=\s*(\d{1,9}-[0-9a-f]{8})(?:\s+by\s+(.+))?$/;

/** `prod=3-1a2b3c4d by NAME` */
export interface Approval {
  /** As it was written. */
  readonly stage: string;
  readonly id: string;
  readonly by: string | undefined;
}

/**
 * Stands for one revision in one stage. The number keeps an approval from covering the same configs a second time. The digest
 * keeps one that stays in Git from covering another revision of that number, on an add-on that was created again.
 */
export function approvalIdOf(revision: number, placement: string, configs: readonly Pinned[]): string {
  return `${revision}-${digestOf([placement, fingerprintOf(configs)]).slice(0, 8)}`;
}

function approvalFrom(entry: string): Approval | undefined {
  const [, stage, id, by] = ENTRY.exec(entry) ?? [];
  return stage && id ? { stage, id, by: by?.slice(0, NAME_LIMIT) } : undefined;
}

const entriesOf = (addon: Addon): string[] => entriesIn(annotationOf(addon, APPROVE_STAGE));

/** Throws `InvalidField` for an entry that can approve nothing. One for an older revision is no mistake. */
export function approvalsOf(addon: Addon): Approval[] {
  return entriesOf(addon).map((entry) => {
    const approval = approvalFrom(entry);
    if (approval) return approval;
    const problem = `${JSON.stringify(entry.slice(0, 100))} is not a stage and the id that it waits for`;
    throw new InvalidField(`annotation ${APPROVE_STAGE}`, `${problem}, such as "prod=3-1a2b3c4d"`);
  });
}

/** The annotation with this approval in place of the stage's last one. */
export function withApproval(addon: Addon, approval: Approval): string {
  const others = entriesOf(addon).flatMap((entry) => approvalFrom(entry) ?? []);
  return [...others.filter(({ stage }) => stage !== approval.stage), approval]
    .map(({ stage, id, by }) => {
      const name = by?.replace(/[\s,]+/g, ' ').trim();
      return `${stage}=${id}${name ? ` by ${name.slice(0, NAME_LIMIT)}` : ''}`;
    })
    .join(', ');
}
