import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import path from 'node:path';
import { runTool } from '../../src/cli/dev/processes.js';
import { toJson } from './json.js';
import { manifestsAt, type Packaged, type Series } from './series.js';

/** Packages the steps of series as charts, and serves each archive as a Helm repository of its own on loopback. */
export class Repository {
  readonly #charts: Packaged[] = [];
  readonly #server = createServer((request, response) => {
    const [, number, file] = request.url?.split('/') ?? [];
    const { chart: name, version, archive } = this.#charts[Number(number)] ?? {};
    if (!name || !archive) return void response.writeHead(404).end();
    const index = { apiVersion: 'v1', entries: { [name]: [{ apiVersion: 'v2', name, version, urls: ['chart.tgz'] }] } };
    response.end(file === 'index.yaml' ? toJson(index) : readFileSync(archive));
  });

  constructor(private readonly folder: string) {}

  async open(): Promise<void> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
  }

  urlOf(chart: Packaged): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/${this.#charts.push(chart) - 1}`;
  }

  async chartOf(series: Series, index: number): Promise<Packaged | undefined> {
    const step = series.steps[index];
    if (step?.is !== 'apply') return step?.is === 'packaged' ? step : undefined;
    const [{ name }, version, cwd] = [series, `${index + 1}.0.0`, mkdtempSync(path.join(this.folder, 'chart-'))];
    // The comment makes it YAML, which is what charts hold, and which Helm reads otherwise than JSON.
    const documents = manifestsAt(series, index).map((manifest) => `# manifest\n${toJson(manifest, 1)}\n`);
    const files = {
      'Chart.yaml': toJson({ apiVersion: 'v2', name, version }),
      'templates/manifests.yaml': documents.join('---\n'),
      ...step.files,
    };
    for (const [file, content] of Object.entries(files)) {
      mkdirSync(path.dirname(path.join(cwd, name, file)), { recursive: true });
      writeFileSync(path.join(cwd, name, file), content);
    }
    await runTool({ program: 'tar', args: ['-czf', 'chart.tgz', name], cwd, env: process.env });
    return { is: 'packaged', chart: name, version, archive: path.join(cwd, 'chart.tgz'), values: {} };
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }
}
