import { parseQuantity } from '../../index.js';
import type { Claim, Live } from '../kinds.js';
import { type Child, type ClaimTemplate, ordinals } from '../render/child.js';
import type { Scene } from './scene.js';

// Kubernetes lets nobody change the claim templates of a StatefulSet. So claims are grown one by one, and other changes
// to the disks wait for a person.

type Quantity = string | number | undefined;

export interface Growth {
  readonly claim: Claim;
  readonly to: string | number;
}

export interface Sizing {
  readonly growths: readonly Growth[];
  readonly problems: readonly string[];
}

const amountOf = (quantity: Quantity): bigint => parseQuantity(quantity ?? 0) ?? 0n;
const namesOf = (claims: readonly { metadata: { name: string } }[] = []): string[] =>
  claims.map(({ metadata }) => metadata.name);

function hostDisksIn(volumes: readonly { name: string; hostPath?: { path: string } | undefined }[] = []): string[] {
  return volumes.flatMap(({ name, hostPath }) => (hostPath && /^mount\d+$/.test(name) ? hostPath.path : []));
}

/** Whether a workload that has no claims is now to have some. */
export const gainsClaims = (child: Child, live: Live): boolean =>
  Boolean(child.claims?.length) && !live.spec?.volumeClaimTemplates?.length;

/** Why the wanted pods could not start on the live workload's disks, or would lose sight of one. */
export function diskConflict(child: Child, live: Live): string | undefined {
  if (!child.template) return undefined;
  const [liveClaims, wantedClaims] = [namesOf(live.spec?.volumeClaimTemplates), namesOf(child.claims)];
  const livePaths = hostDisksIn(live.spec?.template?.spec.volumes);
  const wantedPaths = hostDisksIn(child.template.spec.volumes);
  if (liveClaims.join() === wantedClaims.join() && livePaths.every((path) => wantedPaths.includes(path))) {
    return undefined;
  }
  const [has, wants] = [
    [...liveClaims, ...livePaths],
    [...wantedClaims, ...wantedPaths],
  ].map((disks) => disks.join(', ') || 'none');
  return (
    `the disks of ${child.kind.kind} ${child.name} cannot change in place from ${has} to ${wants}, so its pods are left as they are. ` +
    `Undo the change to volumeServerDiskCount, hostPath or persistence, or save the data and delete the ${child.kind.kind} with --cascade=orphan`
  );
}

function templateProblems(set: string, wanted: ClaimTemplate, live: Live | undefined): string[] {
  const stored = live?.spec?.volumeClaimTemplates?.find(({ metadata }) => metadata.name === wanted.metadata.name)?.spec;
  if (!stored) return [];
  const [has, wants] = [stored.resources?.requests?.storage, wanted.spec.resources.requests?.storage];
  return [
    ...(amountOf(wants) < amountOf(has) ? [`the claims of ${set} cannot shrink from ${has} to ${wants}`] : []),
    ...(stored.storageClassName === wanted.spec.storageClassName
      ? []
      : [
          `the storageClassName of the claims of ${set} cannot change from ${stored.storageClassName ?? 'the default'}`,
        ]),
  ];
}

function obstacleToGrowth({ spec, status }: Claim, expandable: ReadonlySet<string>): string | undefined {
  if (!spec.storageClassName) return 'it has no storage class';
  if (!expandable.has(spec.storageClassName)) {
    return `the storage class ${spec.storageClassName} does not allow volume expansion`;
  }
  return status?.phase === 'Bound' ? undefined : 'it is not bound yet';
}

/** Which claims to grow, and why others cannot have the size that is asked for. */
export function sizingOf(children: readonly Child[], scene: Scene, expandable: ReadonlySet<string>): Sizing {
  const claims = new Map(scene.claims.map((claim) => [claim.metadata.name, claim]));
  const growths: Growth[] = [];
  const problems: string[] = [];
  for (const child of children) {
    for (const template of child.claims ?? []) {
      problems.push(...templateProblems(child.name, template, scene.get(child)));
      const to = template.spec.resources.requests?.storage ?? 0;
      const names = ordinals(Number(child.fields.replicas)).map((i) => `${template.metadata.name}-${child.name}-${i}`);
      for (const claim of names.flatMap((name) => claims.get(name) ?? [])) {
        const from = claim.spec.resources?.requests?.storage;
        if (amountOf(to) === amountOf(from)) continue;
        const cannot = (verb: string): string =>
          `the claim ${claim.metadata.name} cannot ${verb} from ${from} to ${to}`;
        const obstacle = obstacleToGrowth(claim, expandable);
        if (amountOf(to) < amountOf(from)) problems.push(cannot('shrink'));
        else if (obstacle) problems.push(`${cannot('grow')}: ${obstacle}`);
        else growths.push({ claim, to });
      }
    }
  }
  return { growths, problems: [...new Set(problems)] };
}
