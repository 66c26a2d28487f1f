import { RenderError } from '../../domain/manifest.js';
import { hashOf } from '../../resources/hash.js';
import { toJson } from '../../resources/json.js';
import type { Stored } from '../../resources/meta.js';
import type { Values } from '../../resources/values.js';
import { assertSmallEnough } from '../limits.js';
import { type ArchiveFacts, mayAskForApis, mayGenerate } from './archive.js';
import { valuesFor } from './inputs.js';
import { apisDefinedBy, type ChartObject, chartObjectsIn, isFromCrds, isHook } from './output.js';
import type { Helm, TemplateRequest } from './program.js';
import type { ChartInput } from './revision.js';

/** What to run helm on. It refers to values and holds no copy of them, so many can wait in a queue. */
export interface ChartJob extends Pick<TemplateRequest, 'kubeVersion' | 'apiVersions'> {
  readonly addon: string;
  readonly input: ChartInput;
  readonly cluster: Stored;
  /** Asks for one run that no other cluster shares, so that the values which it generates are this cluster's own. */
  readonly isPrivate?: boolean;
}

/** Shared by every cluster that asks for the same, so none of it may be changed. */
export interface ChartOutput {
  readonly objects: readonly ChartObject[];
  /** A second render of the same input, if it differs from the first. The differences are the generated values. */
  readonly second: readonly ChartObject[] | undefined;
  /** The APIs that the chart saw, with those that it brings itself. */
  readonly apiVersions: readonly string[];
}

function templateRequestOf({ input, kubeVersion, apiVersions }: ChartJob, values: Values): TemplateRequest {
  const { archive, releaseName, namespace } = input.chart;
  return { archive, releaseName, namespace, values, kubeVersion, apiVersions };
}

/** Covers all of the input but the cluster's APIs. */
export function digestOfRequest(request: ChartJob, values: Values): string {
  const template = templateRequestOf(request, values);
  const owner = request.isPrivate ? request.cluster.metadata.name : undefined;
  return hashOf({ ...template, archive: template.archive.digest, apiVersions: undefined, addon: request.addon, owner });
}

/** Runs helm up to three times. Throws `HelmFailure` or `RenderError`, whose messages may quote values. */
export async function renderChart(
  helm: Helm,
  request: ChartJob,
  facts: ArchiveFacts,
  signal: AbortSignal,
): Promise<ChartOutput> {
  const template = templateRequestOf(request, valuesFor(request.input, request.cluster));
  const run = async (apiVersions: readonly string[]): Promise<ChartObject[]> => {
    const output = await helm.template({ ...template, apiVersions }, signal);
    const objects = await chartObjectsIn(output, template.namespace, facts.quotedSources);
    if (objects.every(isHook)) {
      throw new RenderError('the chart renders no objects. To uninstall, deselect the cluster or delete the add-on');
    }
    assertSmallEnough(objects.map(({ manifest }) => manifest));
    return objects;
  };
  let { apiVersions } = template;
  let objects = await run(apiVersions);
  if (request.isPrivate) return { objects, second: undefined, apiVersions };

  // Charts run templates that they find in their values.
  const values = toJson(template.values);
  // `helm install` puts `crds/` on the cluster before it asks what the cluster serves.
  const served = new Set(apiVersions);
  const coming = apisDefinedBy(objects.filter(isFromCrds)).filter((api) => !served.has(api));
  if (coming.length > 0 && (facts.mayAskForApis || mayAskForApis(values))) {
    apiVersions = [...apiVersions, ...coming];
    objects = await run(apiVersions);
  }
  const second = facts.mayGenerate || mayGenerate(values) ? await run(apiVersions) : undefined;
  return {
    objects,
    second: second && toJson(second) !== toJson(objects) ? second : undefined,
    apiVersions,
  };
}
