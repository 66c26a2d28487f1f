import { adoptedState } from '../../src/seaweed/security/adoption.js';
import { configFilesOf, planSecurity } from '../../src/seaweed/security/plan.js';
import { podSecurityOf } from '../../src/seaweed/security/pods.js';
import { settingsOf } from '../../src/seaweed/security/settings.js';
import { seaweedOf } from './seaweed.js';

export const TLS = { tls: { enabled: true } };
export const signing = (...sections) => ({
  securityConfig: { jwtSigning: Object.fromEntries(sections.map((section) => [section, true])) },
});
export const ALL_KEYS = signing('volumeWrite', 'volumeRead', 'filerWrite', 'filerRead');

/** The Secrets of the Seaweed `ns/s` in memory, taken through Troupe's plans. */
export class Planned {
  secrets = { config: undefined, server: undefined, ca: undefined };
  requests = {};
  now = Date.now();

  static async create(changes) {
    const planned = new Planned();
    planned.changes = changes;
    planned.state = adoptedState({ metadata: {} }, settingsOf(changes), [], undefined);
    await planned.step({ pods: 'none' });
    return planned;
  }

  get seaweed() {
    return { ...seaweedOf(this.changes), security: this.state };
  }

  /** One reconcile. Resolves with whether it has changed anything. */
  async step({ isRolledOut = true, ...input } = {}) {
    const before = JSON.stringify([this.state, this.secrets]);
    const { seaweed, requests, now, secrets } = this;
    const wanted = settingsOf(seaweed.spec);
    this.plan = await planSecurity(
      { ...this.state, rollout: isRolledOut ? undefined : this.state.rollout },
      {
        ...{ seaweed, wanted, requests, now, server: secrets.server, ca: secrets.ca, pods: 'serving', isReady: true },
        issuance: wanted.hasTls ? { is: 'troupe' } : undefined,
        ...input,
      },
    );
    const { state, server = secrets.server, ca = secrets.ca } = this.plan;
    this.state = state;
    this.secrets = { config: configFilesOf(state, secrets.config, false), server, ca };
    return before !== JSON.stringify([this.state, this.secrets]);
  }

  /** The part of a component's pod template that security decides. */
  templateOf(component) {
    return podSecurityOf(this.seaweed, component);
  }

  /** What a pod of that template finds when it starts now, by path. */
  filesFor({ mounts }) {
    const entries = mounts.flatMap(({ mountPath, source: { secret } }) => {
      const data = this.secrets[secret.secretName === 's-server-tls' ? 'server' : 'config'];
      const items = secret.items ?? Object.keys(data).map((key) => ({ key, path: key }));
      return items.filter(({ key }) => data[key]).map(({ key, path }) => [`${mountPath}/${path}`, data[key]]);
    });
    return Object.fromEntries(entries);
  }
}
