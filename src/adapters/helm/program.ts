import path from 'node:path';
import { escaped } from '../../resources/hash.js';
import { toJson } from '../../resources/json.js';
import type { Helm, PullRequest, TemplateRequest } from '../../sources/helm/program.js';
import { ProgramPool } from '../programs/pool.js';
import { runProgram } from '../programs/run.js';
import { Sandbox } from '../programs/sandbox.js';
import { inSandbox, outputOf } from './invocation.js';
import { Puller } from './pull.js';

/** Runs the real `helm`, 3 or 4. Values reach it on its input, so they do not show in `ps`. */
export class HelmProgram implements Helm {
  readonly #program: string;
  readonly #puller: Puller;

  constructor(
    program: string,
    private readonly pool = new ProgramPool(),
  ) {
    this.#program = program.includes(path.sep) ? path.resolve(program) : program;
    this.#puller = new Puller(this.#program, pool);
  }

  pull(request: PullRequest, signal: AbortSignal): Promise<Buffer> {
    return this.#puller.pull(request, signal);
  }

  async template(request: TemplateRequest, signal: AbortSignal): Promise<string> {
    const { archive, releaseName, namespace, values, kubeVersion, apiVersions } = request;
    const program = this.#program;
    const flags = [
      `--namespace=${namespace}`,
      ...(kubeVersion ? [`--kube-version=${kubeVersion}`] : []),
      ...apiVersions.map((api) => `--api-versions=${api}`),
      ...['--include-crds', '--skip-tests', '--values=-'],
    ];
    const exit = await this.pool.run({ workload: 'render', subject: archive.digest, signal }, (limits) =>
      Sandbox.with(async (sandbox) => {
        const file = await sandbox.write('chart.tgz', Buffer.from(archive.content, 'base64'));
        // JSON is YAML, but for these characters, which YAML takes for line breaks or refuses.
        const input = toJson(values).replace(/[\u007f-\u009f\u2028\u2029\ufeff]/g, escaped);
        const args = ['template', ...flags, '--', releaseName, file];
        return runProgram({ program, args, input, ...inSandbox(sandbox) }, limits, signal);
      }),
    );
    return outputOf(exit, program);
  }
}
