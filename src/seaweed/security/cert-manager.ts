import { z } from 'zod';
import {
  ApiError,
  builtInKind,
  controllerReference,
  ignoring,
  isSame,
  type KubeApi,
  type ObjectOf,
  withVerdicts,
} from '../../index.js';
import { type Seaweed, Seaweeds } from '../kinds.js';
import { COMPONENT, labelsOf } from '../labels.js';
import type { ValidSeaweed } from '../spec/schema.js';
import type { Problem } from './condition.js';
import { secretNameOf } from './layout.js';
import { commonNameOf, dnsNamesOf } from './names.js';
import type { IssuerRef } from './settings.js';

// While a Certificate names a Secret, cert-manager is that Secret's only writer.

const GROUP = 'cert-manager.io';
const text = z.string().optional();
const condition = z.looseObject({ type: z.string(), status: z.enum(['True', 'False', 'Unknown']), message: text });
const status = z.object({ conditions: z.array(condition).optional() }).optional();
const named = (kind: string, namespaced = true) =>
  ({ group: GROUP, version: 'v1', kind, plural: `${kind.toLowerCase()}s`, namespaced }) as const;

const Certificates = builtInKind(named('Certificate'), {
  spec: z.object({
    secretName: text,
    dnsNames: z.array(z.string()).optional(),
    issuerRef: z.object({ name: z.string(), kind: text, group: text }).optional(),
    privateKey: z.object({ rotationPolicy: text }).optional(),
  }),
  status,
});
type Certificate = ObjectOf<typeof Certificates>;
const Issuers = builtInKind(named('Issuer'), { status });
const ClusterIssuers = builtInKind(named('ClusterIssuer', false), { status });

const inFull = ({ name, kind, group }: IssuerRef): { name: string; kind: string; group: string } => ({
  name,
  kind: kind || 'Issuer',
  group: group || GROUP,
});

function whyNotReady(object: { readonly status?: z.infer<typeof status> }): string | undefined {
  const ready = object.status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.status === 'True'
    ? undefined
    : (ready?.message?.slice(0, 500) ?? 'cert-manager has not reported on it');
}

export type Issuance =
  | { readonly is: 'troupe' }
  | { readonly is: 'certManager'; readonly problem: Problem | undefined }
  | { readonly is: 'unavailable'; readonly problem: Problem };

export interface IssuanceOptions {
  /** An inherited Certificate keeps its names until the spec changes. */
  readonly hasSpecChanged: boolean;
  readonly isRenewalAsked: boolean;
}

/** The cert-manager objects of one Seaweed. */
export class CertManager {
  private constructor(
    private readonly api: KubeApi,
    private readonly owner: Seaweed,
    private readonly seaweed: ValidSeaweed,
    /** Those of the namespace. Unset if the cluster has no cert-manager. */
    private readonly certificates: readonly Certificate[] | undefined,
  ) {}

  /** Unless `isExpected`, a missing right counts as a cluster without cert-manager, which refuses the list alike. */
  static async read(api: KubeApi, owner: Seaweed, seaweed: ValidSeaweed, isExpected: boolean): Promise<CertManager> {
    const listed = api.list(Certificates, { namespace: seaweed.namespace });
    return new CertManager(api, owner, seaweed, await listed.catch(isExpected ? ignoring(404) : ignoring(403, 404)));
  }

  writerOf(role: 'server' | 'ca'): Certificate | undefined {
    return this.certificates?.find(({ spec }) => spec.secretName === secretNameOf(this.seaweed.name, role));
  }

  /** Brings the Certificate in line with `issuerRef`, and says who issues the pods' certificate. */
  async reconcile({ hasSpecChanged, isRenewalAsked }: IssuanceOptions): Promise<Issuance> {
    const issuerRef = this.seaweed.spec.tls?.issuerRef ?? (await this.#inheritedIssuer());
    if (issuerRef && !this.certificates) {
      const message = `spec.tls.issuerRef needs cert-manager, and this cluster does not serve certificates.${GROUP}. Install it, or remove issuerRef to make Troupe the CA`;
      return { is: 'unavailable', problem: { reason: 'CertManagerMissing', message } };
    }
    const certificate = issuerRef ? await this.#ensure(inFull(issuerRef), hasSpecChanged) : await this.#release();
    if (!certificate) return { is: 'troupe' };
    if (isRenewalAsked) await this.#renew(certificate);
    return { is: 'certManager', problem: await this.#problemWith(certificate) };
  }

  /** Deletes the Seaweed's own Certificate. Its Secret stays. */
  async remove(): Promise<void> {
    const certificate = this.writerOf('server');
    if (certificate && this.#owns(certificate)) await this.api.remove(Certificates, certificate);
  }

  #owns({ metadata }: Certificate): boolean {
    return (
      metadata.ownerReferences?.some(({ kind, name }) => kind === Seaweeds.kind && name === this.seaweed.name) ?? false
    );
  }

  get #operatorIssuer(): IssuerRef {
    return { name: `${this.seaweed.name}-ca-issuer` };
  }

  /** The issuer of the CA that the SeaweedFS operator had cert-manager make, for as long as that CA is there. */
  async #inheritedIssuer(): Promise<IssuerRef | undefined> {
    const ca = this.writerOf('ca');
    if (!ca || !this.#owns(ca)) return undefined;
    // cert-manager has no overlap between CAs. A CA that is renewed with its old key needs none.
    if (!ca.spec.privateKey?.rotationPolicy) {
      await this.api.patch(Certificates, ca, { spec: { privateKey: { rotationPolicy: 'Never' } } });
    }
    return this.#operatorIssuer;
  }

  /** Deletes the Certificate of an `issuerRef` that was removed, and returns any other. */
  async #release(): Promise<Certificate | undefined> {
    const certificate = this.writerOf('server');
    if (!certificate || !this.#owns(certificate)) return certificate;
    if (certificate.spec.issuerRef?.name === this.#operatorIssuer.name) return certificate;
    await this.remove();
    return undefined;
  }

  async #ensure(issuerRef: IssuerRef, hasSpecChanged: boolean): Promise<Certificate> {
    const { api, seaweed } = this;
    const live = this.writerOf('server');
    const dnsNames = dnsNamesOf(seaweed);
    if (!live) return this.#create(issuerRef, dnsNames);
    const hasIssuer = live.spec.issuerRef !== undefined && isSame(inFull(live.spec.issuerRef), issuerRef);
    if (!this.#owns(live)) {
      if (hasIssuer) return live;
      throw new ApiError(
        422,
        `The Certificate ${live.metadata.name} writes the Secret ${live.spec.secretName ?? ''} from another issuer than ${issuerRef.name}`,
      );
    }
    const hasNames = !hasSpecChanged || dnsNames.every((name) => live.spec.dnsNames?.includes(name));
    return hasIssuer && hasNames ? live : api.patch(Certificates, live, { spec: { issuerRef, dnsNames } });
  }

  async #create(issuerRef: IssuerRef, dnsNames: readonly string[]): Promise<Certificate> {
    const { api, seaweed, owner } = this;
    const name = `${seaweed.name}-server`;
    if (this.certificates?.some(({ metadata }) => metadata.name === name)) {
      throw new ApiError(422, `The Certificate ${name} exists already, and is for another Secret`);
    }
    const labels = { ...labelsOf(seaweed.name, ''), [COMPONENT]: undefined };
    return api.create(Certificates, {
      metadata: { name, namespace: seaweed.namespace, labels, ownerReferences: [controllerReference(Seaweeds, owner)] },
      spec: {
        ...{ secretName: secretNameOf(seaweed.name, 'server'), commonName: commonNameOf(seaweed), dnsNames, issuerRef },
        usages: ['digital signature', 'key encipherment', 'server auth', 'client auth'],
        privateKey: { algorithm: 'RSA', size: 2048 },
      },
    });
  }

  /** This is how `cmctl renew` asks. */
  async #renew(certificate: Certificate): Promise<void> {
    const issuing = {
      type: 'Issuing',
      status: 'True',
      reason: 'ManuallyTriggered',
      message: 'Asked for on the Seaweed',
    } as const;
    const others = certificate.status?.conditions?.filter(({ type }) => type !== issuing.type) ?? [];
    const conditions = [...others, ...withVerdicts([], [issuing], new Date())];
    await this.api.patchStatus(Certificates, certificate, { conditions });
  }

  async #problemWith(certificate: Certificate): Promise<Problem | undefined> {
    const { issuerRef } = certificate.spec;
    const ofIssuer = issuerRef && (await this.#problemWithIssuer(inFull(issuerRef)));
    const why = whyNotReady(certificate);
    if (ofIssuer ?? !why) return ofIssuer;
    return {
      reason: 'CertificateNotReady',
      message: `The Certificate ${certificate.metadata.name} is not ready: ${why}`,
    };
  }

  /** The issuers of other API groups are known only by what the Certificate says. */
  async #problemWithIssuer({ name, kind, group }: ReturnType<typeof inFull>): Promise<Problem | undefined> {
    if (group !== GROUP) return undefined;
    const issuer = await (kind === ClusterIssuers.kind
      ? this.api.get(ClusterIssuers, { name })
      : this.api.get(Issuers, { name, namespace: this.seaweed.namespace }));
    if (!issuer) return { reason: 'IssuerMissing', message: `cert-manager's ${kind} ${name} does not exist` };
    const why = whyNotReady(issuer);
    return why
      ? { reason: 'IssuerNotReady', message: `cert-manager's ${kind} ${name} is not ready: ${why}` }
      : undefined;
  }
}
