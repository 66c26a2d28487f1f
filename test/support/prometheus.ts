import { once } from 'node:events';
import { createServer } from 'node:http';
import path from 'node:path';
import { servingCertificate } from '../../src/cli/dev/certificate.js';
import { freePort } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';

/** A real Prometheus, with TLS and under a path, which scrapes the samples that a test sets five times a second. */
export class TestPrometheus {
  /** Values by series, as in `errors{job="web"}`. */
  samples = new Map();
  // A sample that has its own time is not marked stale when a scrape times out on a busy machine.
  #target = createServer((_, reply) =>
    reply.end([...this.samples].map(([series, value]) => `${series} ${value} ${Date.now()}\n`).join('')),
  );

  async start(lab) {
    await once(this.#target.listen(0, '127.0.0.1'), 'listening');
    const { certificate, key } = await servingCertificate('prometheus');
    const listen = `127.0.0.1:${await freePort()}`;
    const scrape = { job_name: 'test', static_configs: [{ targets: [`127.0.0.1:${this.#target.address().port}`] }] };
    const config = { global: { scrape_interval: '200ms' }, scrape_configs: [scrape] };
    const tls = { cert_file: lab.write('prometheus.crt', certificate), key_file: lab.write('prometheus.key', key) };
    Object.assign(this, { address: `https://${listen}/prometheus`, certificate });
    this.child = lab.processes.start('prometheus', [
      locateTool('prometheus', console.log),
      `--config.file=${lab.write('prometheus.yaml', JSON.stringify(config))}`,
      `--web.config.file=${lab.write('prometheus-web.yaml', JSON.stringify({ tls_server_config: tls }))}`,
      `--web.listen-address=${listen}`,
      `--web.external-url=${this.address}`,
      `--storage.tsdb.path=${path.join(lab.folder, 'prometheus')}`,
    ]);
    await this.child.until('is ready', () => this.child.log().includes('Server is ready'));
  }

  /** The data of a Secret that leads to it. */
  get keys() {
    return { address: `${this.address}\n`, 'ca.crt': this.certificate };
  }

  close() {
    this.#target.closeAllConnections();
    this.#target.close();
  }
}
