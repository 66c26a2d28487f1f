import fc from 'fast-check';
import { describe, expect } from 'vitest';
import { documentsIn } from '../../../src/cli/commands/documents.js';
import { parsePath, parsePointer, withLiveValues } from '../../../src/delivery/push/field-paths.js';
import { matchesGlob } from '../../../src/domain/glob.js';
import { manifestSchema, RenderError } from '../../../src/domain/manifest.js';
import { redacting } from '../../../src/domain/redact.js';
import { NotYaml } from '../../../src/resources/yaml.js';
import { carriedOver, predecessorsOf } from '../../../src/sources/helm/generated.js';
import { hooksFor } from '../../../src/sources/helm/hooks.js';
import { chartObjectsIn } from '../../../src/sources/helm/output.js';
import { spliced } from '../../../src/sources/helm/splice.js';
import { VALUES_LIMITS, valuesIn } from '../../../src/sources/helm/values.js';
import { renderTemplate } from '../../../src/sources/template/render.js';
import { substitute } from '../../../src/sources/variables.js';
import { fuzz, textsOf, unlessRefused } from '../../support/fuzz.js';
import * as o from '../../support/objects.js';

const YAML = [
  ...['a: ', 'b: ', '- ', '? ', ': ', '\n', '\n  ', '\r\n', ' ', '[', ']', '{', '}', ',', '"', "'", '|\n  ', '#'],
  ...['&a ', '*a', '&b ', '*b', '[*a, *a]', '[*b, *b]', '<<: ', '__proto__: ', '!!binary ', '!!str ', '---\n'],
  ...['1', '0', '_', '.', 'e', '0x', '~', 'x'.repeat(100)],
];
const ANNOTATED = 'metadata:\n  name: a\n  annotations:\n    helm.sh/hook: pre-install\n    ';
const OUTPUT = [
  ...[
    '\n---\n',
    '\n---\n# Source: app/templates/a.yaml\n',
    '\n---\n# Source: app/crds/a.yaml\n',
    '# Source: ',
    '/charts/a',
  ],
  ...['Secret', 'ConfigMap', 'List'].map((kind) => `apiVersion: v1\nkind: ${kind}\nmetadata: { name: a }\n`),
  ...[
    `apiVersion: v1\nkind: Pod\n${ANNOTATED}helm.sh/hook-weight: `,
    `apiVersion: v1\nkind: Pod\n${ANNOTATED}helm.sh/hook-delete-policy: `,
  ],
  ...[
    'items: ',
    'data: ',
    'stringData: ',
    'metadata: ',
    '{ kind: List, items: [',
    ']}',
    '{}',
    'null\n',
    '[]\n',
    '{ a: 1 }\n',
  ],
];

/** Values whose keys are those that Troupe looks into. */
const structures = fc.anything({
  key: fc.constantFrom(
    ...['spec', 'template', 'containers', 'name', 'env', 'image', 'volumes', 'subjects', 'metadata', 'annotations'],
    ...['data', 'a', '__proto__', 'constructor'],
  ),
  values: [fc.constantFrom(null, 1, true, '', 'a', 'b', '--token=a', '{{CLUSTER_NAME}}', '{{UNDEFINED}}')],
  maxDepth: 5,
});

describe('what add-ons are rendered from', () => {
  fuzz(
    'placeholders are filled in or refused, and growth is counted',
    textsOf(['{{', '}}', '{', 'A', 'a', '{{A}}', 'CLUSTER_LABEL:', 'LITERAL:', 'env', 'constructor', '$&']),
    async (text) => {
      let counted = 0;
      const variables = {
        values: new Map([['A', '{{A}}$&'.repeat(9)]]),
        subject: 'the template uses',
        clusterLabels: { env: 'prod' },
        count: (n) => (counted += n),
      };
      const filled = await unlessRefused(RenderError, () => substitute(text, variables));
      expect(filled?.length ?? 0).toBeLessThanOrEqual(counted);
    },
  );

  const kinds = fc.constantFrom(
    ['apps/v1', 'Deployment'],
    ['rbac.authorization.k8s.io/v1', 'RoleBinding'],
    ['v1', 'Secret'],
  );
  fuzz(
    'a manifest of any shape renders to manifests or is refused',
    fc.tuple(kinds, structures),
    async ([[apiVersion, kind], body]) => {
      const manifests = [{ ...o.manifest(apiVersion, kind, 'a'), ...body }];
      const blueprint = {
        template: { agentSpec: { workload: { manifests } } },
        config: { agentInstallNamespace: 'web' },
      };
      const destination = {
        addon: 'a',
        cluster: { metadata: { name: 'east', annotations: { 'troupe.dev/delivery': 'push' } } },
      };
      const rendering = await unlessRefused(RenderError, () => renderTemplate(blueprint, destination));
      expect((rendering?.objects ?? []).filter((object) => !manifestSchema.safeParse(object).success)).toEqual([]);
    },
  );

  const paths = textsOf([
    '.',
    '[',
    ']',
    '[]',
    '[*]',
    '[0]',
    '"',
    "'",
    ' ',
    '|',
    '?',
    '{',
    '}',
    '$',
    '\\',
    '/',
    '~1',
    '.spec',
    '.__proto__',
    '[?(@.name=="a")]',
    '[] | select(.name == "a")',
  ]);
  fuzz(
    'a field path is refused, or changes nothing where the live object is the same',
    fc.tuple(paths, structures),
    async ([text, object]) => {
      for (const parse of [parsePath, parsePointer]) {
        const path = await unlessRefused(RenderError, () => parse(text));
        // Items of one name all take the values of the first.
        if (path && !JSON.stringify(object).includes('"name"')) {
          expect(withLiveValues(object, object, path)).toEqual(object);
        }
      }
    },
  );

  fuzz('a pattern matches itself with its stars taken out', textsOf(['*', 'a', 'ab', ':']), (pattern) => {
    expect(matchesGlob(pattern, pattern.replaceAll('*', ''))).toBe(true);
  });

  fuzz('a values file is refused, or is within the limits', textsOf(YAML), async (text) => {
    const values = await unlessRefused(NotYaml, () => valuesIn(text));
    // An escape takes six characters for one.
    expect(JSON.stringify(values ?? {}).length).toBeLessThanOrEqual(6 * VALUES_LIMITS.bytes);
    expect({}.a).toBeUndefined();
  });

  fuzz('a file on the command line is read, or refused by its name', textsOf(YAML, { longest: 20_000 }), (text) => {
    try {
      documentsIn(Buffer.from(text), 'in.yaml');
    } catch (error) {
      expect(error.message).toMatch(/^in\.yaml/);
    }
  });

  fuzz(
    "helm's output is refused, or comes to manifests whose hooks can be read",
    textsOf([...OUTPUT, ...OUTPUT, ...YAML]),
    async (text) => {
      const objects = (await unlessRefused(RenderError, () => chartObjectsIn(text, 'web'))) ?? [];
      expect(objects.filter(({ manifest }) => !manifestSchema.safeParse(manifest).success)).toEqual([]);
      const hooks = await unlessRefused(RenderError, () => hooksFor('pre-install', objects));
      expect(hooks?.length ?? 0).toBeLessThanOrEqual(objects.length);
    },
  );

  const configs = textsOf(['key', ': ', '\n', ' ', '=', '!', '@', 'word', '-----BEGIN A-----', '-----END A-----', '-']);
  fuzz('a generated text that is rendered again as it was stays as it is', configs, (text) => {
    const [fresh, second] = [text.replaceAll('@', 'aaaa'), text.replaceAll('@', 'b!bb')];
    expect(spliced({ fresh, second }, fresh, new Map()).text).toBe(fresh);
    expect(spliced({ fresh, second: text.replaceAll('@', 'bbbb') }, fresh, new Map()).text).toBe(fresh);
  });

  fuzz(
    'two renders of any shape are carried over to one object of the same name',
    fc.tuple(structures, structures, structures),
    async (specs) => {
      const [objects, second, earlier] = specs.map((spec) => [
        { source: 'a', manifest: o.manifest('v1', 'A', 'a', { spec }) },
      ]);
      const predecessors = await predecessorsOf({ objects, second }, [earlier], async () => undefined);
      expect(
        carriedOver({ objects, second }, predecessors).objects.map(({ manifest }) => manifest.metadata.name),
      ).toEqual(['a']);
    },
  );

  const secrets = textsOf(['a', '`', '...', '"', '\\', '\n', ' ', '$&'], { longest: 20_000 });
  fuzz('no secret value stays in a message', fc.tuple(secrets, secrets), ([secret, around]) => {
    const value = `pass${secret}word`;
    expect(redacting([{ value }])(`${around}${JSON.stringify(value)}${around}`)).not.toMatch(/pass|word/);
  });
});
