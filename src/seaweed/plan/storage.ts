import path from 'node:path';
import { isSame, parseQuantity } from '../../index.js';
import { type Claim, type ClaimTemplate, DaemonSets, type Live, type LiveVolume, StatefulSets } from '../kinds.js';
import type { Labels } from '../labels.js';
import { type Child, ordinals } from '../render/child.js';
import { type ObservedState, volumesOf } from './observed-state.js';

// A StatefulSet's claim templates are immutable. So claims are expanded one by one, and any other change to the disks
// is reported for the user to resolve.

/** The parts of a claim's spec that the API server stores as they were written. */
const FIXED_AT_CREATION = ['storageClassName', 'selector', 'accessModes', 'volumeName'];

export interface Expansion {
  readonly claim: Claim;
  readonly to: string | number;
}

interface ClaimResizing {
  readonly expansions: readonly Expansion[];
  readonly problems: readonly string[];
}

const amountOf = (quantity: string | number = 0): bigint => parseQuantity(quantity) ?? 0n;
const namesOf = (claims: readonly { metadata: { name: string } }[] = []): string[] =>
  claims.map(({ metadata }) => metadata.name);

function hostDisksIn(volumes: readonly LiveVolume[] = []): string[] {
  return volumes.flatMap(({ name, hostPath }) =>
    hostPath && /^mount\d+$/.test(name) ? path.posix.resolve('/', hostPath.path) : [],
  );
}

/** Whether a filer that has no claim is now to have one. The volume of an `existingClaim` is named after the claim. */
export function isFirstDisk(child: Child, live: Live): boolean {
  const hasExisting = volumesOf(live).some(
    ({ name, persistentVolumeClaim }) => persistentVolumeClaim?.claimName === name,
  );
  return Boolean(child.claims?.length) && !live.spec?.volumeClaimTemplates?.length && !hasExisting;
}

/** After a change of `kind`, the old servers and the new ones could open the same files on a node. */
export function sharedDiskProblems(children: readonly Child[], observed: ObservedState): string[] {
  return children.flatMap((child) => {
    const kind = child.kind === DaemonSets ? StatefulSets : DaemonSets;
    const former = observed.get({ kind, name: child.name });
    const inUse = former ? hostDisksIn(volumesOf(former)) : [];
    const shared = hostDisksIn(child.template?.spec.volumes).filter((disk) => inUse.includes(disk));
    if (shared.length === 0) return [];
    return `spec.volume.kind: the ${kind.kind} ${child.name} still uses ${shared.join(', ')}, and two servers cannot share a disk. Delete it, which leaves the data on the nodes`;
  });
}

/** Says why the desired pods could not start on the live workload's disks, or would no longer mount one. */
export function diskConflict(child: Child, live: Live): string | undefined {
  if (!child.template) return undefined;
  const [liveClaims, wantedClaims] = [namesOf(live.spec?.volumeClaimTemplates), namesOf(child.claims)];
  const livePaths = hostDisksIn(volumesOf(live));
  const wantedPaths = hostDisksIn(child.template.spec.volumes);
  if (liveClaims.join() === wantedClaims.join() && livePaths.every((disk) => wantedPaths.includes(disk))) {
    return undefined;
  }
  const has = [...liveClaims, ...livePaths].join(', ') || 'none';
  const wants = [...wantedClaims, ...wantedPaths].join(', ') || 'none';
  return (
    `the disks of ${child.kind.kind} ${child.name} cannot change in place from ${has} to ${wants}, so its pods are left as they are. ` +
    `Undo the change to volumeServerDiskCount, hostPath or persistence, or delete the ${child.kind.kind} with --cascade=orphan, which leaves its disks as they are`
  );
}

/** Ignores labels and annotations that an admission plug-in has added. */
function differingFields({ metadata, spec }: ClaimTemplate, stored: ClaimTemplate): string[] {
  const lacks = (has: Labels = {}, wants: Labels = {}): boolean => !isSame(has, { ...has, ...wants });
  return [
    ...FIXED_AT_CREATION.filter((field) => !isSame(spec[field] ?? '', stored.spec[field] ?? '')),
    ...(['labels', 'annotations'] as const).filter((field) => lacks(stored.metadata[field], metadata[field])),
  ];
}

function templateProblems(set: string, wanted: ClaimTemplate, live: Live | undefined): string[] {
  const stored = live?.spec?.volumeClaimTemplates?.find(({ metadata }) => metadata.name === wanted.metadata.name);
  if (!stored) return [];
  const [has, wants] = [stored.spec.resources?.requests?.storage, wanted.spec.resources?.requests?.storage];
  return [
    ...(amountOf(wants) < amountOf(has) ? [`the claims of ${set} cannot shrink from ${has} to ${wants}`] : []),
    ...differingFields(wanted, stored).map((field) => `the ${field} of the claims of ${set} cannot change`),
  ];
}

function whyNotExpandable({ spec, status }: Claim, expandable: ReadonlySet<string>): string | undefined {
  if (!spec.storageClassName) return 'it has no storage class';
  if (!expandable.has(spec.storageClassName)) {
    return `the storage class ${spec.storageClassName} does not allow volume expansion`;
  }
  return status?.phase === 'Bound' ? undefined : 'it is not bound yet';
}

/** Which claims to expand, and why others cannot get the requested size. */
export function claimResizingOf(children: readonly Child[], observed: ObservedState): ClaimResizing {
  const expandable = new Set(namesOf(observed.related.storageClasses.filter((each) => each.allowVolumeExpansion)));
  const claims = new Map(observed.related.claims.map((claim) => [claim.metadata.name, claim]));
  const expansions: Expansion[] = [];
  const problems: string[] = [];
  for (const child of children) {
    for (const template of child.claims ?? []) {
      problems.push(...templateProblems(child.name, template, observed.get(child)));
      const to = template.spec.resources?.requests?.storage ?? 0;
      const names = ordinals(Number(child.fields.replicas)).map((i) => `${template.metadata.name}-${child.name}-${i}`);
      for (const claim of names.flatMap((name) => claims.get(name) ?? [])) {
        const from = claim.spec.resources?.requests?.storage;
        if (amountOf(to) === amountOf(from)) continue;
        const cannot = (verb: string): string =>
          `the claim ${claim.metadata.name} cannot ${verb} from ${from} to ${to}`;
        const blocker = whyNotExpandable(claim, expandable);
        if (amountOf(to) < amountOf(from)) problems.push(cannot('shrink'));
        else if (blocker) problems.push(`${cannot('grow')}: ${blocker}`);
        else expansions.push({ claim, to });
      }
    }
  }
  return { expansions, problems: [...new Set(problems)] };
}
