import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import type { Address } from '../../system/address.js';
import type { Meter, Trouble } from '../../system/ports.js';

export class Metrics implements Meter {
  readonly registry = new Registry();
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

  /** The named kinds are reported even while none of them runs here. */
  countActors(kinds: readonly string[], running: () => readonly Address[]): void {
    this.#countByKind({ name: 'troupe_actors', help: 'Actors running on this replica.' }, kinds, running);
  }

  countUnownedActors(kinds: readonly string[], unowned: () => readonly Address[]): void {
    const help = 'Actors that should exist and whose locks no replica holds.';
    this.#countByKind({ name: 'troupe_unowned_actors', help }, kinds, unowned);
  }

  #countByKind(gauge: { name: string; help: string }, kinds: readonly string[], list: () => readonly Address[]): void {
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
