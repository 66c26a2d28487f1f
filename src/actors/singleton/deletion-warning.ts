import { type Draft, ignoring, type KubeApi } from '../../kube/api.js';
import { metadataOf } from '../../resources/kind.js';
import { DELETION_WAITS, OWN_LABELS } from '../../resources/marks.js';
import { Addons } from '../../resources/ocm/addon.js';
import type { ActorContext } from '../../system/actor.js';
import { type Outcome, settled } from '../../system/work-queue.js';

const NAME = 'deletion-waits.troupe.dev';
const GROUP = { group: 'admissionregistration.k8s.io', version: 'v1', namespaced: false };
const Policies = metadataOf({ ...GROUP, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' });
const Bindings = metadataOf({ ...GROUP, kind: `${Policies.kind}Binding`, plural: 'validatingadmissionpolicybindings' });

const metadata = { name: NAME, labels: OWN_LABELS };
const reason = `oldObject.metadata.?annotations[?'${DELETION_WAITS}']`;

const DELETION_POLICY: Draft = {
  metadata,
  spec: {
    failurePolicy: 'Ignore',
    matchConstraints: {
      resourceRules: [
        { apiGroups: [Addons.group], apiVersions: ['*'], resources: [Addons.plural], operations: ['DELETE'] },
      ],
    },
    validations: [{ expression: `!${reason}.hasValue()`, messageExpression: `string(${reason}.value())` }],
  },
};

/**
 * Has `kubectl delete` print why it is going to wait: a warning from admission is all that it shows meanwhile. The Helm
 * chart brings the same policy, because it gives Troupe no right to make one.
 */
export function deletionWarning(context: ActorContext, hubApi: KubeApi): void {
  const api = hubApi.within(context);
  const binding = { metadata, spec: { policyName: NAME, validationActions: ['Warn'] } };
  const install = async (): Promise<void> => {
    if (!(await api.get(Policies, metadata))) await api.create(Policies, DELETION_POLICY);
    if (!(await api.get(Bindings, metadata))) await api.create(Bindings, binding);
  };
  const run = (): Promise<Outcome> =>
    install()
      .catch(ignoring(403, 404))
      .then(() => settled);
  context.queue({ name: 'install the deletion warning', run }).add(NAME);
}
