import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Address } from '../../system/address.js';
import type { Meter, Trouble } from '../../system/ports.js';
import type { Runtime } from '../../system/runtime.js';

export class Metrics implements Meter {
  readonly registry = new Registry();
  readonly #kinds = new Set(['cluster', 'placement', 'addon', 'seaweed', 'singleton']);
  readonly #troubles = new Counter({
    name: 'troupe_troubles_total',
    help: 'Crashes, failed work and mail that could not be handled, by kind of actor.',
    labelNames: ['trouble', 'kind'],
    registers: [this.registry],
  });

  readonly #unsent = new Counter({
    name: 'troupe_unsent_writes_total',
    help: 'Writes that --observe-only kept from being sent.',
    labelNames: ['verb', 'kind'],
    registers: [this.registry],
  });

  constructor() {
    collectDefaultMetrics({ register: this.registry });
  }

  count(trouble: Trouble, kind: string): void {
    this.#troubles.inc({ trouble, kind });
  }

  countUnsent(verb: string, kind: string): void {
    this.#unsent.inc({ verb, kind });
  }

  /** The kind is reported from now on, even while none of it runs here. */
  expectActors(kind: string): void {
    this.#kinds.add(kind);
  }

  countActors(runtime: () => Pick<Runtime, 'addresses' | 'unowned'> | undefined): void {
    const running = { name: 'troupe_actors', help: 'Actors running on this replica.' };
    const unowned = {
      name: 'troupe_unowned_actors',
      help: 'Actors that should exist and whose locks no replica holds.',
    };
    this.#countByKind(running, () => runtime()?.addresses() ?? []);
    this.#countByKind(unowned, () => runtime()?.unowned() ?? []);
  }

  #countByKind(gauge: { name: string; help: string }, list: () => readonly Address[]): void {
    const kinds = this.#kinds;
    new Gauge({
      ...gauge,
      labelNames: ['kind'],
      registers: [this.registry],
      collect() {
        const addresses = list();
        for (const kind of kinds) {
          this.set({ kind }, addresses.filter((address) => address.startsWith(`${kind}/`)).length);
        }
      },
    });
  }
}
