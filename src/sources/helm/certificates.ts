import type { X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { flag, text } from '../../resources/fields.js';
import { grouped } from '../../system/grouped.js';
import type { RenderPair } from './generated.js';
import { type ChartObject, idOfChartObject, isFromCrds } from './output.js';
import { type Block, blocksIn, CERTIFICATE, fingerprintOf, fingerprintsIn } from './pem.js';
import { parsedCertificate } from './reissue.js';

// Which certificates in a render the chart has generated, and when they are due.

const MOST_CERTIFICATES = 100;

const entrySchema = z.object({
  fingerprint: z.string(),
  /** In milliseconds since 1970. */
  renewAt: z.number().optional(),
  /** Whether Troupe has issued it in another's place. */
  isReissued: flag,
  /** Of a CA whose key Troupe had to generate. With it, that CA never has to change its key again. */
  key: text,
});

export const certificatesSchema = z.object({
  current: z.array(entrySchema),
  /** The fingerprints of those that have been replaced, newest first. */
  former: z.array(z.string()),
});

export type Entry = z.infer<typeof entrySchema>;
export type Certificates = z.infer<typeof certificatesSchema>;

/** A render, and its generated certificates if it is known which those are. */
export interface Certified {
  readonly objects: readonly ChartObject[];
  readonly certificates?: Certificates | undefined;
}

export interface GeneratedCertificate {
  readonly entry: Entry;
  readonly certificate: X509Certificate;
  /** What two runs of helm have generated in its place. */
  readonly asked: readonly [X509Certificate, X509Certificate] | undefined;
}

export const lifetimeOf = ({ validFrom, validTo }: X509Certificate): number =>
  Date.parse(validTo) - Date.parse(validFrom);

/** When a third of its life is left. */
export const renewalTimeOf = (certificate: X509Certificate): number =>
  Date.parse(certificate.validTo) - Math.round(lifetimeOf(certificate) / 3);

const namesOf = ({ subject, subjectAltName = '' }: X509Certificate): string =>
  [subject, ...new Set(subjectAltName.split(', ').sort())].join();

/** Names that differ from one run of helm to the next are generated too, and stay. A CA's name is of no concern. */
export function needsOtherNames({ certificate, asked }: GeneratedCertificate): boolean {
  const [fresh, second] = asked?.map(namesOf) ?? [];
  return !certificate.ca && fresh !== undefined && fresh === second && fresh !== namesOf(certificate);
}

/** The certificates by where they are. An object whose name is not among the `stable` ones is known by its file. */
function byPlace(objects: readonly ChartObject[], stable: ReadonlySet<string>): Map<string, Block[]> {
  const found = objects
    .filter((object) => !isFromCrds(object))
    .flatMap((object) => {
      const [id, { source, manifest }] = [idOfChartObject(object), object];
      const name = stable.has(id) ? id : `${manifest.kind} ${source}`;
      return blocksIn(manifest).map((block) => ({ ...block, place: [name, ...block.path].join(' ') }));
    });
  return grouped(
    found.filter(({ label }) => label === CERTIFICATE),
    ({ place }) => place,
  );
}

/** For each certificate, what a first install would generate in its place, if anything. */
function withAsked(
  objects: readonly ChartObject[],
  first: RenderPair | undefined,
): Map<string, { block: Block; asked?: GeneratedCertificate['asked'] }> {
  const ids = new Set(first?.objects.map(idOfChartObject));
  const stable = new Set(first?.second.map(idOfChartObject).filter((id) => ids.has(id)));
  const runs = [first?.objects, first?.second].map((each) => byPlace(each ?? [], stable));
  const result: ReturnType<typeof withAsked> = new Map();
  for (const [place, blocks] of byPlace(objects, stable)) {
    for (const [i, block] of blocks.entries()) {
      if (result.get(fingerprintOf(block))?.asked) continue;
      const [one, other] = runs.map((run) => run.get(place)?.[i]);
      const [fresh, second] = one && other && one.body !== other.body ? [one, other].map(parsedCertificate) : [];
      result.set(fingerprintOf(block), { block, asked: fresh && second && [fresh, second] });
    }
  }
  return result;
}

/**
 * The generated certificates among the objects. `first` is two renders of a first install, if one can be rendered.
 *
 * One that an earlier render had and did not list was supplied or rotated in. Of one that no render has judged, such as in
 * an adopted release, the issuer has to be the one that the chart names.
 */
export function generatedCertificatesIn(
  objects: readonly ChartObject[],
  first: RenderPair | undefined,
  history: readonly Certified[],
): GeneratedCertificate[] {
  const found = withAsked(objects, first);
  if (found.size === 0) return [];
  const listed = history.flatMap(({ certificates }) => certificates?.current ?? []);
  const former = new Set(history.flatMap(({ certificates }) => certificates?.former ?? []));
  const judged = new Set(history.flatMap((each) => (each.certificates ? fingerprintsIn(each.objects) : [])));
  const generated = [...found].flatMap(([fingerprint, { block, asked }]) => {
    const known = listed.find((each) => each.fingerprint === fingerprint);
    const certificate = (asked ?? (known && !first)) ? parsedCertificate(block) : undefined;
    if (!certificate) return [];
    const [issuer, other] = asked?.map((each) => each.issuer) ?? [];
    const isOurs =
      known !== undefined ||
      former.has(fingerprint) ||
      (!judged.has(fingerprint) && (issuer === certificate.issuer || issuer !== other));
    return isOurs ? { entry: { ...known, fingerprint }, certificate, asked } : [];
  });
  return generated.slice(0, MOST_CERTIFICATES);
}

/** When the first is due. In a render that does not say which are generated, any may be. */
export function nextRenewalOf({ objects, certificates }: Certified): number | undefined {
  const times = certificates
    ? certificates.current.flatMap(({ renewAt }) => renewAt ?? [])
    : blocksIn(objects.filter((object) => !isFromCrds(object)))
        .flatMap((block) => parsedCertificate(block) ?? [])
        .map(renewalTimeOf);
  return times.length > 0 ? times.reduce((a, b) => Math.min(a, b)) : undefined;
}

/** The fingerprints of a render's certificates that may have to take another's place on the cluster. */
export function replacementsIn({ certificates }: Certified, history: readonly Certified[]): string[] {
  // A rollback returns to a former one.
  const former = new Set(history.flatMap((each) => each.certificates?.former ?? []));
  const { current = [] } = certificates ?? {};
  return current.filter((each) => each.isReissued ?? former.has(each.fingerprint)).map((each) => each.fingerprint);
}

/** Whether a text starts with a certificate that has been replaced. */
export function isSuperseded(text: string, history: readonly Certified[]): boolean {
  const former = history.flatMap(({ certificates }) => certificates?.former ?? []);
  return former.length > 0 && former.includes(fingerprintsIn(text)[0] ?? '');
}
