import { z } from 'zod';
import { accountOf, validExecutorIn } from '../../domain/executor.js';
import type { HookPhase } from '../../domain/hooks.js';
import { idOfManifest } from '../../domain/manifest.js';
import { type Redact, redacting } from '../../domain/redact.js';
import {
  DEFAULT_INSTALL_NAMESPACE,
  type RegistrationSpec,
  Templates,
  templateSpec,
} from '../../resources/ocm/configs.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import type { Artifact, Destination, Preview, Render, Source } from '../source.js';
import { specResolver } from '../spec-resolver.js';
import { hasHooks, renderTemplate, type TemplateInput } from './render.js';

const templateContent = z.object({ spec: templateSpec });

class TemplateArtifact implements Artifact {
  readonly installName = undefined;
  readonly keepsRecord = false;

  constructor(private readonly input: TemplateInput) {}

  get spec(): WorkSpec {
    return this.input.template.agentSpec;
  }

  get registration(): readonly RegistrationSpec[] {
    return this.input.template.registration ?? [];
  }

  redactor(): Redact {
    return redacting([]);
  }

  paced<T>(_: AbortSignal, pass: () => Promise<T>): Promise<T> {
    return pass();
  }

  preview(destination: Destination): Preview & { readonly namespace: string } {
    const { deleteOption, executor } = this.spec;
    const { objects, namespace } = renderTemplate(this.input, destination);
    return { objects, namespace, deleteOption, account: executor && accountOf(executor) };
  }

  render(destination: Destination): Promise<Render> {
    const { objects, namespace } = this.preview(destination);
    return Promise.resolve({ objects, namespace, spec: this.spec, namespaces: this.#namespaces });
  }

  hasPendingHooks(): Promise<boolean> {
    return Promise.resolve(false);
  }

  /** A template without hooks is not rendered, so one that cannot be is removed without a wait. */
  deleteHooks(moment: 'pre' | 'post', destination: Destination): Promise<HookPhase | undefined> {
    const { spec } = this;
    if (moment === 'post' || !hasHooks(this.input.template)) return Promise.resolve(undefined);
    const { hooks } = renderTemplate(this.input, destination);
    return Promise.resolve({
      name: 'pre-delete',
      hooks: hooks.map((manifest) => ({ id: idOfManifest(manifest), manifest, spec, deleteOn: [] })),
      executor: validExecutorIn(spec),
      namespaces: this.#namespaces,
      journal: undefined,
      mayReplace: () => false,
    });
  }

  get #namespaces(): string[] {
    return [DEFAULT_INSTALL_NAMESPACE, this.input.config?.agentInstallNamespace || []].flat();
  }
}

/** OCM's AddOnTemplate: manifests with placeholders. */
export const templateSource: Source = {
  kind: Templates,
  resolver: (options) => specResolver(options, options.addonApi.templates),
  async load(revisions, addon, hashes) {
    const template = (await revisions.content(addon, hashes.template, templateContent))?.spec;
    const config = template && (await revisions.deploymentConfig(addon, hashes));
    return template && config && new TemplateArtifact({ template, config: config.spec });
  },
};
