import { setImmediate as nextTurn } from 'node:timers/promises';

/** A clock that moves only when told to, one timer at a time. */
export class VirtualClock {
  #now = 0;
  #timers = [];

  now() {
    return this.#now;
  }

  get pendingTimers() {
    return this.#timers.length;
  }

  after(ms, callback) {
    const timer = { at: this.#now + Math.max(0, ms), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => void (this.#timers = this.#timers.filter((each) => each !== timer));
  }

  async advance(ms, afterEachTimer = () => {}) {
    const end = this.#now + ms;
    for (;;) {
      // nact starts each turn of an actor from `setImmediate`, and one turn may wake another actor.
      for (let turns = 0; turns < 3; turns++) await nextTurn();
      afterEachTimer();
      if (!(this.#timers[0]?.at <= end)) break;
      const { at, callback } = this.#timers.shift();
      this.#now = at;
      callback();
    }
    this.#now = end;
  }
}

/** The clock of one process. While the process is frozen its timers wait, and time goes on. */
export class ProcessClock {
  #overdue;

  constructor(world) {
    this.world = world;
  }

  now() {
    return this.world.now();
  }

  after(ms, callback) {
    let cancelled = false;
    const fire = () => {
      if (this.#overdue) this.#overdue.push(fire);
      else if (!cancelled) callback();
    };
    const cancel = this.world.after(ms, fire);
    return () => {
      cancelled = true;
      cancel();
    };
  }

  freeze() {
    this.#overdue ??= [];
  }

  thaw() {
    for (const fire of this.#overdue ?? []) this.world.after(0, fire);
    this.#overdue = undefined;
  }
}
