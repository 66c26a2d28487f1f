import { controllerReference, isSame, type KubeApi, type ObjectOf } from '../../index.js';
import { type Seaweed, Seaweeds, Secrets } from '../kinds.js';
import { COMPONENT, INSTANCE, labelsOf } from '../labels.js';
import { withoutUndefined } from '../spec/schema.js';
import { SECRET_ROLES, secretNameOf, type SecretRole } from './layout.js';
import type { Files } from './pem.js';

type Secret = ObjectOf<typeof Secrets>;

const TYPES: Partial<Record<SecretRole, string>> = { server: 'kubernetes.io/tls', ca: 'kubernetes.io/tls' };
const ISSUED_FOR = 'cert-manager.io/certificate-name';

const recoded = (files: Files, from: BufferEncoding, to: BufferEncoding): Files =>
  Object.fromEntries(
    Object.entries(files).map(([name, text]) => [
      name,
      text === undefined ? text : Buffer.from(text, from).toString(to),
    ]),
  );

/** A Seaweed's Secrets, as they were just read or written. */
export class SecuritySecrets {
  private constructor(
    private readonly api: KubeApi,
    private readonly owner: Seaweed,
    private readonly live: Map<SecretRole, Secret | undefined>,
  ) {}

  static async read(api: KubeApi, owner: Seaweed): Promise<SecuritySecrets> {
    const { name, namespace } = owner.metadata;
    const secrets = SECRET_ROLES.map(
      async (role) => [role, await api.get(Secrets, { name: secretNameOf(name, role), namespace })] as const,
    );
    return new SecuritySecrets(api, owner, new Map(await Promise.all(secrets)));
  }

  files(role: SecretRole): Files | undefined {
    const secret = this.live.get(role);
    return secret && recoded(secret.data ?? {}, 'base64', 'utf8');
  }

  isFromCertManager(role: SecretRole): boolean {
    return this.live.get(role)?.metadata.annotations?.[ISSUED_FOR] !== undefined;
  }

  /** Whether a Secret of that name exists, and nothing on it says that it is meant for this Seaweed. */
  isUnrelated(role: SecretRole): boolean {
    const { name } = this.owner.metadata;
    const metadata = this.live.get(role)?.metadata;
    if (!metadata) return false;
    const controller = metadata.ownerReferences?.find((each) => each.controller);
    if (controller && controller.kind !== 'Certificate') {
      return controller.kind !== Seaweeds.kind || controller.name !== name;
    }
    const isIssuedForIt = role === 'server' && metadata.annotations?.[ISSUED_FOR] === `${name}-server`;
    return metadata.labels?.[INSTANCE] !== name && !isIssuedForIt;
  }

  /** Sets these files, removes those that are `undefined`, and keeps all others. */
  async write(role: SecretRole, files: Files): Promise<void> {
    const { name, namespace } = this.owner.metadata;
    const live = this.live.get(role);
    const data = recoded(files, 'utf8', 'base64');
    const owner = controllerReference(Seaweeds, this.owner);
    const labels = withoutUndefined({ ...labelsOf(name, role), [COMPONENT]: undefined });
    if (!live) {
      const metadata = { name: secretNameOf(name, role), namespace, labels, ownerReferences: [owner] };
      this.live.set(role, await this.api.create(Secrets, { metadata, type: TYPES[role], data }));
      return;
    }
    const owners = live.metadata.ownerReferences ?? [];
    const isOurs = owners.some(({ uid }) => uid === owner.uid);
    const isCurrent = Object.entries(data).every(([file, text]) => isSame(live.data?.[file], text));
    // One that a user or cert-manager made is left exactly as it is, until its content has to change.
    if (isCurrent && (isOurs || !owners.some(({ kind }) => kind === owner.kind)) && (isOurs || role !== 'state')) {
      return;
    }
    const ownerReferences = [...owners.filter(({ kind, controller }) => !controller && kind !== owner.kind), owner];
    const patch = Object.fromEntries(Object.entries(data).map(([file, text]) => [file, text ?? null]));
    this.live.set(role, await this.api.patch(Secrets, live, { metadata: { labels, ownerReferences }, data: patch }));
  }

  isOwned(role: SecretRole): boolean {
    return this.live.get(role)?.metadata.ownerReferences?.some(({ uid }) => uid === this.owner.metadata.uid) ?? false;
  }

  async remove(role: SecretRole): Promise<void> {
    const live = this.live.get(role);
    if (live) await this.api.remove(Secrets, live);
    this.live.delete(role);
  }
}
