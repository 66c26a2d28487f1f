import { orphanedIn, staysWithAgent } from '../delivery/manifestwork/retention.js';
import type { PruningRules } from '../domain/addon/spec.js';
import { APPLY_ORDER, applyOrderOf } from '../domain/apply-order.js';
import { describe, identityOf, idOfManifest, type Manifest } from '../domain/manifest.js';
import { claimsMadeFor, deletesData, isData, isOrphan, mayBeData, withGeneratedMarks } from '../domain/removal/data.js';
import { whyHeldByManifests } from '../domain/removal/held-revision.js';
import { deleteCommands, type KeptObject, stillKept, useBy } from '../domain/removal/kept.js';
import type { Rendered } from './contents.js';
import type { ObjectChange } from './effects.js';
import { objectChanges, redactorOf } from './field-changes.js';

// What becomes of an install's objects, as far as their manifests tell.

export interface Outcome {
  readonly objects: readonly ObjectChange[];
  /** For the member: they delete the data that is kept. */
  readonly commands: readonly string[];
  /** Why the cluster's own may differ. */
  readonly note: string | undefined;
}

export const joined = (...notes: (string | false | undefined)[]): string | undefined =>
  notes.filter(Boolean).join(', and ') || undefined;

type Pruning = Pick<ObjectChange, 'is' | 'remark'> & { readonly isData?: boolean };

const KEPT_DATA: Pruning = { is: 'kept', remark: 'data', isData: true };

function pruningOf(manifest: Manifest, isOrphaned: boolean, { retention, mode }: PruningRules): Pruning {
  const guardsData = retention === 'data' && !deletesData(manifest);
  if (guardsData && isData(manifest)) return KEPT_DATA;
  if (isOrphaned || isOrphan(manifest)) return { is: 'kept', remark: 'as its manifest asks' };
  if (mode.usesWorks) {
    if (!staysWithAgent(manifest, retention)) return { is: 'deleted' };
    return { is: 'kept', remark: 'the hub cannot see whether it holds data', isData: mayBeData(manifest) };
  }
  if (applyOrderOf(manifest) === APPLY_ORDER.container) return { is: 'deleted', remark: 'unless it is still in use' };
  if (guardsData && mayBeData(manifest)) return { is: 'deleted', remark: 'unless it owns data' };
  return { is: 'deleted', remark: isData(manifest) ? 'with its data' : undefined };
}

/** What turns one render into another, with each object that leaves marked as deleted or kept. */
export function outcomeOf(before: Rendered, after: Rendered, rules: PruningRules): Outcome {
  const redacted = redactorOf(before, after);
  const wanted = new Set(after.objects.map(idOfManifest));
  const isOrphaned = orphanedIn({
    spec: { workload: { manifests: [...before.objects] }, deleteOption: before.deleteOption },
  });
  const leaving = withGeneratedMarks(before.objects, before.generated ?? [])
    .filter((manifest) => !wanted.has(idOfManifest(manifest)))
    .flatMap((manifest) => {
      const pruning = pruningOf(manifest, isOrphaned(manifest), rules);
      const claims = pruning.is === 'kept' || !isData(manifest) ? claimsMadeFor(manifest) : [];
      return [
        { identity: identityOf(manifest), ...pruning },
        ...claims.map((identity) => ({ identity, ...KEPT_DATA })),
      ];
    });
  const others = objectChanges(before, after).filter(({ is }) => is !== 'deleted');
  const removals = leaving.map(({ identity, is, remark }) => ({
    is,
    object: redacted(describe(identity)),
    remark,
    fields: [],
  }));
  const data: KeptObject[] = leaving.filter((each) => each.isData).map(({ identity }) => identity);
  const commands = deleteCommands(stillKept(data, useBy(after.objects)).filter(({ inUse }) => !inUse));
  // A name that is partly hidden would make a command for another object.
  const shown = commands.filter((command) => redacted(command) === command);
  return { objects: [...others, ...removals], commands: shown, note: after.note ?? before.note };
}

/** Why the step from one render to the other would need an approval, if it would. */
export function whyHeldBetween(before: Rendered, after: Rendered): string | undefined {
  const isAnother = before.installName !== undefined && before.installName !== after.installName;
  const why = whyHeldByManifests(before.objects, after.objects, isAnother ? after.installName : undefined);
  return why && redactorOf(before, after)(`the revision would be held for approval, because ${why}`);
}
