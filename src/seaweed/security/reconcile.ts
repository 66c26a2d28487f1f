import { isSame, type KubeApi, readStored, type Ref, type Verdict } from '../../index.js';
import { ConfigMaps, type Live, Pods } from '../kinds.js';
import { isGenerationObserved } from '../plan/changes.js';
import type { ObservedState } from '../plan/observed-state.js';
import { wasLeftToOperator } from '../plan/operator.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { adoptedState, holdAfterUpgrade, isTakingOver, requestsOn } from './adoption.js';
import { CertManager } from './cert-manager.js';
import { type Problem, SECURED, securedCondition, shortfallOf } from './condition.js';
import { conflictAmong, isKnownCa } from './conflicts.js';
import { CONFIG_FILE, SECRET_ROLES, secretNameOf, type SecretRole } from './layout.js';
import { identityIn } from './pem.js';
import { configFilesOf, planSecurity, type SecurityInput, type SecurityPlan } from './plan.js';
import { mountsSecret, revisionsIn, stampOn } from './pods.js';
import { isRunning, isServing, laggardsIn, serversIn, stampIn } from './rollout.js';
import { SecuritySecrets } from './secrets.js';
import { isSecured, ROTATE_WITH_RESTARTS, type SecuritySettings, settingsOf } from './settings.js';
import { isChanging, type SecurityState, STATE_FILE, stateSchema } from './state.js';
import { type Obstacle, obstacleTo } from './switch.js';
import { readToml } from './toml.js';

/** For changes that no watch reports: a pod that has terminated, a cert-manager object. */
const POLL_MS = 5000;

interface SecurityContext {
  readonly api: KubeApi;
  readonly watchSecret: (secret: Ref) => void;
  /** Says why the Seaweed could not be deployed. Its Secrets must then not get ahead of its pods. */
  readonly validate: (seaweed: ValidSeaweed) => Promise<string[]>;
}

export type SecurityResult =
  /** Nothing may be deployed. */
  | { readonly is: 'blocked'; readonly problem: Problem }
  | { readonly is: 'invalid'; readonly problems: readonly string[] }
  | {
      readonly is: 'applied';
      /** With the security that its pods are to have now. */
      readonly seaweed: ValidSeaweed;
      readonly conditions: readonly Verdict[];
      /** Why the Seaweed is not ready, even if its pods are. */
      readonly shortfall?: Problem | undefined;
      readonly revisitAfterMs?: number | undefined;
    };

const withSecurity = (
  seaweed: ValidSeaweed,
  { hasTls, lifetimes, unchecked, revisions }: SecurityState,
): ValidSeaweed => ({
  ...seaweed,
  security: { hasTls, lifetimes, unchecked, revisions },
});

/** One pass over a Seaweed's security. The record is written first, so a pass can be interrupted anywhere. */
class SecurityPass {
  readonly #now = Date.now();
  readonly #wanted: SecuritySettings;
  readonly #servers: readonly Live[];
  readonly #hasSpecChanged: boolean;

  constructor(
    private readonly context: SecurityContext,
    private readonly seaweed: ValidSeaweed,
    private readonly observed: ObservedState,
    private readonly secrets: SecuritySecrets,
  ) {
    this.#wanted = settingsOf(seaweed.spec);
    this.#servers = serversIn(observed);
    this.#hasSpecChanged = !isGenerationObserved(observed.owner);
  }

  async run(): Promise<SecurityResult> {
    const { owner } = this.observed;
    // The SeaweedFS operator may have changed the keys while it ran this Seaweed.
    const stored = wasLeftToOperator(owner)
      ? undefined
      : readStored(stateSchema, this.secrets.files('state')?.[STATE_FILE]);
    const known = stored ?? adoptedState(owner, this.#wanted, this.#servers, readToml(await this.#liveToml()));
    const laggards = known.rollout ? laggardsIn(withSecurity(this.seaweed, known), this.observed) : [];
    const isHeld =
      this.#servers.length > 0 &&
      known.heldAt === owner.metadata.generation &&
      isSame(known.requests, requestsOn(owner));
    if (!stored && isTakingOver(owner, this.#servers)) return this.#takeOver(known);
    const rollout = laggards.length > 0 ? known.rollout : undefined;
    return this.#advance({ ...known, rollout, heldAt: isHeld ? known.heldAt : undefined }, laggards);
  }

  /** This reconcile records the live templates as the desired ones, so any change has to wait for the next. */
  async #takeOver(state: SecurityState): Promise<SecurityResult> {
    await this.#record(state);
    const revisions = revisionsIn(stampOn(this.#servers[0]?.spec?.template));
    return this.#resultOf({ state: { ...state, revisions } }, this.seaweed, []);
  }

  async #advance(before: SecurityState, laggards: readonly string[]): Promise<SecurityResult> {
    const { context, seaweed, observed, secrets } = this;
    const isExpected = seaweed.spec.tls?.issuerRef !== undefined || secrets.isFromCertManager('server');
    const certManager = await CertManager.read(context.api, observed.owner, seaweed, isExpected);
    const conflict = this.#conflictAt(before, certManager);
    if (conflict) return { is: 'blocked', problem: conflict };
    const input = await this.#inputFor(before, certManager);
    const { issuance, obstacle, pods } = input;
    if (issuance?.is === 'unavailable' && pods === 'none') return { is: 'blocked', problem: issuance.problem };
    const isNewToCa = issuance?.is === 'troupe' && !isKnownCa(secrets, before.authority, this.#now);
    const caConflict = isNewToCa && conflictAmong(secrets, ['ca'], seaweed.name, this.#now);
    if (caConflict) return { is: 'blocked', problem: caConflict };

    const plan = await planSecurity(before, input);
    const next = withSecurity(seaweed, plan.state);
    const isSameStep = isSame(withSecurity(seaweed, before).security, next.security);
    const problems = isSameStep ? [] : await context.validate(next);
    if (problems.length > 0) return { is: 'invalid', problems };
    await this.#write(plan, certManager);
    await this.#prune(plan.state, certManager);
    const meanwhile = obstacle && plan.blocker === obstacle ? obstacle.seaweed : seaweed;
    return this.#resultOf(plan, meanwhile, isSameStep ? laggards : []);
  }

  async #inputFor(
    state: SecurityState,
    certManager: CertManager,
  ): Promise<SecurityInput & { obstacle?: Obstacle | undefined }> {
    const { seaweed, observed, secrets } = this;
    const [now, hasSpecChanged, requests] = [this.#now, this.#hasSpecChanged, requestsOn(observed.owner)];
    const wanted = state.heldAt === undefined ? this.#wanted : state;
    const ready = observed.owner.status?.conditions?.find(({ type }) => type === 'Ready');
    const isRenewalAsked = requests.certificates !== undefined && requests.certificates !== state.requests.certificates;
    return {
      ...{ seaweed, wanted, requests, now, hasSpecChanged, server: secrets.files('server'), ca: secrets.files('ca') },
      issuance: wanted.hasTls ? await certManager.reconcile({ hasSpecChanged, isRenewalAsked }) : undefined,
      obstacle: state.hasTls === wanted.hasTls ? undefined : obstacleTo(withSecurity(seaweed, state), observed, now),
      pods: this.#servers.length === 0 ? 'none' : isServing(this.#servers) ? 'serving' : 'idle',
      isReady: ready?.status === 'True' && ready.observedGeneration === observed.owner.metadata.generation,
      mayRestart: observed.owner.metadata.annotations?.[ROTATE_WITH_RESTARTS] === 'true',
    };
  }

  /** Old versions of the SeaweedFS operator keep the file in a ConfigMap. */
  async #liveToml(): Promise<string | undefined> {
    const { name, namespace } = this.seaweed;
    const files =
      this.secrets.files('config') ??
      (await this.context.api.get(ConfigMaps, { name: secretNameOf(name, 'config'), namespace }))?.data;
    return files?.[CONFIG_FILE];
  }

  /** A Secret that pods mount, or that the record knows, is the Seaweed's whatever has been done to it. */
  #conflictAt({ hasTls, authority }: SecurityState, certManager: CertManager): Problem | undefined {
    const { secrets, seaweed } = this;
    const isNew = !secrets.isOwned('state') && !this.#servers.some((each) => stampIn(each).hasConfig);
    const isNewToTls = this.#wanted.hasTls && !hasTls && !authority && !certManager.writerOf('server');
    const roles: SecretRole[] = ['state'];
    if (isNew) roles.push('config');
    if (isNewToTls) roles.push('server');
    return conflictAmong(secrets, roles, seaweed.name, this.#now);
  }

  #record(state: SecurityState): Promise<void> {
    const text = this.secrets.files('state')?.[STATE_FILE];
    const isCurrent = isSame(readStored(stateSchema, text), state);
    return this.secrets.write('state', { [STATE_FILE]: isCurrent ? text : JSON.stringify(state) });
  }

  async #write({ state, server, ca }: SecurityPlan, certManager: CertManager): Promise<void> {
    const { secrets } = this;
    await this.#record(state);
    if (server) await secrets.write('server', server);
    if (ca && !certManager.writerOf('ca')) await secrets.write('ca', ca);
    const config = secrets.files('config');
    if (config ?? isSecured(state)) await secrets.write('config', configFilesOf(state, config, this.#hasSpecChanged));
  }

  /** Deletes what no workload uses any more. A Secret that some other pod still mounts stays. */
  async #prune(state: SecurityState, certManager: CertManager): Promise<void> {
    const { context, secrets, seaweed } = this;
    if (this.#wanted.hasTls || state.hasTls || isChanging(state)) return;
    const isInUse = !this.#isOver(state);
    const roles = SECRET_ROLES.filter(
      (role) => secrets.isOwned(role) && (role === 'server' || role === 'ca' || !isInUse),
    );
    await certManager.remove();
    if (roles.length === 0) return;
    const pods = (await context.api.list(Pods, { namespace: seaweed.namespace })).filter(isRunning);
    const users = [...pods, ...this.observed.owned().map(({ live }) => live.spec?.template)];
    for (const role of roles) {
      if (!users.some((each) => mountsSecret(each, secretNameOf(seaweed.name, role)))) await secrets.remove(role);
    }
  }

  #isOver(state: SecurityState): boolean {
    return !isSecured(this.#wanted) && !isSecured(state) && !isChanging(state);
  }

  #resultOf(
    { state, blocker, warning }: SecurityPlan,
    seaweed: ValidSeaweed,
    laggards: readonly string[],
  ): SecurityResult {
    if (this.#isOver(state)) return { is: 'applied', seaweed, conditions: [] };
    const file = readToml(this.secrets.files('config')?.[CONFIG_FILE]);
    const leaf = identityIn(this.secrets.files('server'), this.#now);
    const hasPlainGateways = file !== undefined && !file.securesGateways;
    const report = {
      state,
      wanted: this.#wanted,
      blocker,
      warning,
      laggards,
      expiresAt: leaf?.expiresAt,
      hasPlainGateways,
    };
    const shortfall = shortfallOf(report);
    const isWaiting = state.heldAt === undefined && (shortfall ?? warning);
    const untilRenewal = leaf && leaf.renewAt > this.#now ? leaf.renewAt - this.#now : undefined;
    return {
      is: 'applied',
      seaweed: withSecurity(seaweed, state),
      conditions: [securedCondition(report)],
      shortfall,
      revisitAfterMs: isWaiting ? POLL_MS : untilRenewal,
    };
  }
}

/** Writes a Seaweed's keys and certificates, and says what its pods are to have now. */
export async function reconcileSecurity(
  seaweed: ValidSeaweed,
  observed: ObservedState,
  context: SecurityContext,
): Promise<SecurityResult> {
  const { owner } = observed;
  const servers = serversIn(observed);
  const wasSecured =
    owner.status?.conditions?.some(({ type }) => type === SECURED) ||
    servers.map(stampIn).some(({ hasTls, sections }) => hasTls || sections !== undefined);
  // A plain Seaweed needs no right to Secrets.
  if (!wasSecured && !isSecured(settingsOf(seaweed.spec))) return { is: 'applied', seaweed, conditions: [] };
  const hold = holdAfterUpgrade(owner, servers);
  if (hold) return { is: 'blocked', problem: hold };
  for (const role of SECRET_ROLES) {
    context.watchSecret({ name: secretNameOf(seaweed.name, role), namespace: seaweed.namespace });
  }
  return new SecurityPass(context, seaweed, observed, await SecuritySecrets.read(context.api, owner)).run();
}
