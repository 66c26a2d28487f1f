import { MIB } from '../../resources/size.js';

/** In bytes. A backlog below `slight` is not counted, so that readers who keep up cost no time here. */
export const BACKLOG = { slight: 64 * 1024, each: 8 * MIB, inAll: 64 * MIB };

export interface Reader {
  readonly bufferedAmount: number;
  terminate(): void;
}

/** Cuts off readers that fall behind, so that they cost a bounded amount, alone and together, and hold up nobody. */
export class Backlogs {
  readonly #behind = new Set<Reader>();

  /** Call it whenever something has been queued for the reader. */
  check(reader: Reader): void {
    if (reader.bufferedAmount < BACKLOG.slight) return;
    this.#behind.add(reader);
    let [total, last] = [0, reader];
    for (const each of this.#behind) {
      if (each.bufferedAmount < BACKLOG.slight) this.#behind.delete(each);
      else total += each.bufferedAmount;
      if (each.bufferedAmount > last.bufferedAmount) last = each;
    }
    if (last.bufferedAmount <= BACKLOG.each && total <= BACKLOG.inAll) return;
    this.forget(last);
    last.terminate();
  }

  forget(reader: Reader): void {
    this.#behind.delete(reader);
  }
}
