import type { JsonObject } from '../json.js';
import type { Apply, Manifest, Series, Step } from '../series.js';

/** Makes the manifests of one case, all under its name. */
export class Maker {
  constructor(
    readonly name: string,
    readonly namespace: string,
  ) {}

  get group(): string {
    return `${this.name}.${this.namespace}.example.com`;
  }

  object(apiVersion: string, kind: string, body: JsonObject = {}, metadata: JsonObject = {}): Manifest {
    return { apiVersion, kind, metadata: { name: this.name, namespace: this.namespace, ...metadata }, ...body };
  }

  clusterObject(apiVersion: string, kind: string, body: JsonObject, metadata: JsonObject = {}): Manifest {
    return { apiVersion, kind, metadata: { name: `${this.namespace}-${this.name}`, ...metadata }, ...body };
  }

  workload({ kind = 'Deployment', spec = {}, pod = {}, container = {}, metadata = {} }: Workload = {}): Manifest {
    const labels = { app: this.name };
    const template = {
      metadata: { labels },
      spec: { containers: [{ name: 'main', image: 'app:1', ...container }], ...pod },
    };
    return this.object('apps/v1', kind, { spec: { selector: { matchLabels: labels }, template, ...spec } }, metadata);
  }

  service(spec: JsonObject, metadata: JsonObject = {}): Manifest {
    return this.object('v1', 'Service', { spec: { ports: [{ name: 'http', port: 80 }], ...spec } }, metadata);
  }

  widget(spec: JsonObject, version = 'v1'): Manifest {
    return this.object(`${this.group}/${version}`, 'Widget', { spec });
  }
}

type Workload = { readonly kind?: string } & Partial<
  Readonly<Record<'spec' | 'pod' | 'container' | 'metadata', JsonObject>>
>;

/** A step is one manifest, several, or all that a step can have. */
type Shorthand = Manifest | Manifest[] | (Partial<Apply> & { readonly kind?: undefined });
export type Case = (make: Maker) => Shorthand[];
export type Cases = Readonly<Record<string, Case>>;

function stepOf(step: Shorthand): Apply {
  if (Array.isArray(step)) return { is: 'apply', manifests: step };
  return step.kind === undefined ? { is: 'apply', manifests: [], ...step } : { is: 'apply', manifests: [step] };
}

/** One series that makes the changes of all the cases side by side. A shorter case stays at its last step. */
export function seriesOf(
  name: string,
  cases: Cases,
  { ending = [], ...more }: Partial<Series> & { ending?: Step[] } = {},
): Series {
  const columns = Object.entries(cases).map(([key, each]) => each(new Maker(key, name)).map(stepOf));
  const steps = Array.from({ length: Math.max(...columns.map(({ length }) => length)) }, (_, index): Apply => {
    const [due, standing] = [
      columns.flatMap((each) => each[index] ?? []),
      columns.flatMap((each) => each[index] ?? each.at(-1) ?? []),
    ];
    const files = standing.flatMap((step) => Object.entries(step.files ?? {}));
    return {
      is: 'apply',
      manifests: standing.flatMap((step) => step.manifests),
      files: files.length > 0 ? Object.fromEntries(files) : undefined,
      meanwhile: due.flatMap((step) => step.meanwhile ?? []),
      replaced: due.flatMap((step) => step.replaced ?? []),
    };
  });
  return { name, source: 'chart', isStrict: true, steps: [...steps, ...ending], ...more };
}
