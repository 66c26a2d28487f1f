import type { KeyObject, X509Certificate } from 'node:crypto';
import type { Manifest } from '../../domain/manifest.js';
import { configsUsedBy } from '../../domain/removal/data.js';
import { sha256 } from '../../resources/hash.js';
import { isMap } from '../../resources/values.js';
import {
  type Certified,
  type Entry,
  type GeneratedCertificate,
  generatedCertificatesIn,
  lifetimeOf,
  needsOtherNames,
  renewalTimeOf,
} from './certificates.js';
import type { RenderPair } from './generated.js';
import { type ChartObject, idOfChartObject } from './output.js';
import { valueAt, withValueAt } from './owned-fields.js';
import { type Block, fingerprintOf, withBlocks } from './pem.js';
import { blockOf, hasSigned, haveOtherIssuers, newAuthorityKey, reissue, signingKeysIn } from './reissue.js';

// Replaces a render's generated certificates that are due or have the wrong names, in every place that has a copy.

const DAY_MS = 24 * 3_600_000;
const MOST_FORMER = 200;
/** The name of a field that says what to trust, such as `ca.crt` or `caBundle`. */
const TRUST = /(^|[^a-z])ca|bundle|trust|root/i;
const POD_ANNOTATIONS = ['spec', 'template', 'metadata', 'annotations'];

interface Replacement {
  readonly entry: Entry;
  readonly block: Block;
  /** Whether pods that still serve the old certificate would fail against the new one alone. */
  readonly needsOverlap: boolean;
}

/** What the chart renders, apart from what is carried over. */
export interface ChartFacts {
  /** Two renders of a first install, if one can be rendered. */
  readonly first: RenderPair | undefined;
  /** Where else the chart may have a CA's key from: its values, and what it has looked up. */
  readonly inputs: unknown;
}

const lifetimeFor = ({ certificate, asked }: GeneratedCertificate): number => lifetimeOf(asked?.[0] ?? certificate);
/** Helm counts in days. A certificate for none would be due again at once. */
const isRenewable = (each: GeneratedCertificate): boolean => lifetimeFor(each) >= DAY_MS / 2;
const isDue = (each: GeneratedCertificate): boolean =>
  isRenewable(each) && renewalTimeOf(each.certificate) <= Date.now();

/** The generated CA that has signed it. If none has, the one that the chart means to: an upgrade may add a certificate. */
function issuerOf(each: GeneratedCertificate, all: readonly GeneratedCertificate[]): GeneratedCertificate | undefined {
  const authorities = all.filter(({ certificate }) => certificate.ca);
  return (
    authorities.find(({ certificate }) => hasSigned(certificate.publicKey, each.certificate)) ??
    authorities.find(({ asked }) => asked && each.asked && hasSigned(asked[0].publicKey, each.asked[0]))
  );
}

function hasWrongIssuer(each: GeneratedCertificate, all: readonly GeneratedCertificate[]): boolean {
  const issuer = issuerOf(each, all);
  return issuer !== undefined && !hasSigned(issuer.certificate.publicKey, each.certificate);
}

/** Who signs each certificate that has to be issued. A CA whose key was not stored is replaced, with all it has signed. */
async function signersFor(
  all: readonly GeneratedCertificate[],
  wanted: readonly GeneratedCertificate[],
  keys: readonly KeyObject[],
): Promise<Map<GeneratedCertificate, KeyObject>> {
  const signers = new Map<GeneratedCertificate, KeyObject>();
  for (const each of wanted) {
    if (signers.has(each)) continue;
    const issuer = issuerOf(each, all);
    const key = keys.find((candidate) => hasSigned(candidate, (issuer ?? each).certificate));
    if (key) signers.set(each, key);
    else if (issuer) {
      const newKey = await newAuthorityKey();
      for (const other of all) if (issuerOf(other, all) === issuer) signers.set(other, newKey);
    } else if (each.asked && (await haveOtherIssuers(...each.asked))) {
      // The chart generates its CA and puts that nowhere, so nothing can be trusting it.
      signers.set(each, await newAuthorityKey());
    }
  }
  return signers;
}

async function replacementFor(
  each: GeneratedCertificate,
  signer: KeyObject,
  issuer?: X509Certificate,
): Promise<Replacement> {
  const { certificate, asked } = each;
  const named: X509Certificate = asked && needsOtherNames(each) ? asked[0] : certificate;
  const issued = await reissue({ certificate, named, issuer, signer, lifetimeMs: lifetimeFor(each) });
  const hasNewKey = !issued.publicKey.equals(certificate.publicKey);
  const key = hasNewKey ? signer.export({ type: 'pkcs8', format: 'pem' }).toString() : each.entry.key;
  const [block, renewAt] = [blockOf(issued), isRenewable(each) ? renewalTimeOf(issued) : undefined];
  return {
    block,
    entry: { fingerprint: fingerprintOf(block), renewAt, isReissued: true, key },
    needsOverlap: hasNewKey || (!issued.ca && hasSigned(issued.publicKey, issued)),
  };
}

/** Changes the pod annotations that Helm would: those that differ between two of its runs, or else any checksum. */
function restarted(object: ChartObject, first: RenderPair | undefined, salt: string): Manifest {
  const annotations = valueAt(object.manifest, POD_ANNOTATIONS);
  const index = first?.objects.findIndex((each) => idOfChartObject(each) === idOfChartObject(object)) ?? -1;
  return Object.entries(isMap(annotations) ? annotations : {}).reduce((manifest, [key, value]) => {
    const path = [...POD_ANNOTATIONS, key];
    const [fresh, second] = [first?.objects, first?.second].map((run) => valueAt(run?.[index]?.manifest, path));
    if (typeof value !== 'string' || (first ? fresh === second : !/checksum/i.test(key))) return manifest;
    return withValueAt(manifest, path, sha256(value + salt).slice(0, Math.max(value.length, 8))) as Manifest;
  }, object.manifest);
}

/** The outcome of one look at a render's certificates. */
export class Renewal {
  private constructor(
    private readonly current: readonly Entry[],
    /** By the fingerprint of what is replaced. */
    private readonly replacements: ReadonlyMap<string, Replacement>,
    private readonly former: readonly string[],
    private readonly first: RenderPair | undefined,
  ) {}

  static async of(objects: readonly ChartObject[], chart: ChartFacts, history: readonly Certified[]): Promise<Renewal> {
    const all = generatedCertificatesIn(objects, chart.first, history);
    const wanted = all.filter((each) => isDue(each) || needsOtherNames(each) || hasWrongIssuer(each, all));
    const keys = wanted.length > 0 ? signingKeysIn([all.map(({ entry }) => entry.key), objects, chart.inputs]) : [];
    const replacements = new Map<string, Replacement>();
    for (const [each, signer] of await signersFor(all, wanted, keys)) {
      replacements.set(each.entry.fingerprint, await replacementFor(each, signer, issuerOf(each, all)?.certificate));
    }
    // One that is due and stays has a CA whose key is out of reach. That may change.
    const timeOf = (each: GeneratedCertificate): number =>
      isDue(each) ? Date.now() + DAY_MS : renewalTimeOf(each.certificate);
    const current = all.map((each) => ({ ...each.entry, renewAt: isRenewable(each) ? timeOf(each) : undefined }));
    const former = new Set(history.flatMap(({ certificates }) => certificates?.former ?? []));
    return new Renewal(current, replacements, [...former], chart.first);
  }

  /** The render that was looked at, as it is to be applied. */
  appliedTo<T extends Certified>(render: T): T {
    return this.copiedTo({ ...render, certificates: { current: [...this.current], former: [...this.former] } });
  }

  /** Another render of the release. A rollback to it must not bring back what has been replaced. */
  copiedTo<T extends Certified>(render: T): T {
    const { replacements } = this;
    if (replacements.size === 0) return render;
    const certificates = render.certificates && {
      current: render.certificates.current.map((entry) => replacements.get(entry.fingerprint)?.entry ?? entry),
      former: [...new Set([...replacements.keys(), ...render.certificates.former])].slice(0, MOST_FORMER),
    };
    return { ...render, certificates, objects: this.#replacedIn(render.objects) };
  }

  #replacedIn(objects: readonly ChartObject[]): ChartObject[] {
    const replaced = objects.map((object) => ({ ...object, manifest: this.#replaced(object.manifest) }));
    const changed = new Set(
      replaced.filter(({ manifest }, i) => manifest !== objects[i]?.manifest).map(idOfChartObject),
    );
    const salt = [...this.replacements.keys()].join();
    return replaced.map((object) =>
      configsUsedBy(object.manifest).some((id) => changed.has(id))
        ? { ...object, manifest: restarted(object, this.first, salt) }
        : object,
    );
  }

  /** Where it is trusted, the old certificate follows the new one, until that is replaced in its turn. */
  #replaced(manifest: Manifest): Manifest {
    let lastReplaced: readonly string[] | undefined;
    return withBlocks(manifest, (block, path) => {
      const fingerprint = fingerprintOf(block);
      const replacement = this.replacements.get(fingerprint);
      if (!replacement) return path === lastReplaced && this.former.includes(fingerprint) ? [] : undefined;
      lastReplaced = path;
      return replacement.needsOverlap && TRUST.test(path.at(-1) ?? '')
        ? [replacement.block, block]
        : [replacement.block];
    });
  }
}
