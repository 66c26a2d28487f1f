import { z } from 'zod';
import { Dice } from '../../chaos/dice.js';
import { memoryBackplane } from '../../src/adapters/memory/backplane.js';
import { Runtime } from '../../src/system/runtime.js';
import { onAbort } from '../../src/system/signals.js';
import { isEntitled, silent } from './actors.js';
import { ProcessClock, VirtualClock } from './virtual-time.js';

export const REPLICA_COUNT = 3;
export const SENDERS = ['a', 'b', 'c', 'd'];
export const RECEIVERS = ['w', 'x', 'y', 'z'];

const LIFETIME_MS = 3000;
const TIMEOUT_MS = 2000;
const CALM = { slowestMs: 3, lossPercent: 0 };
const receiverMail = { kind: 'receiver', schema: z.object({ sender: z.string(), value: z.number() }) };

/** One process: the real Runtime, with a cache of the truth that lags and a link to the backplane that misbehaves. */
class Replica {
  link = CALM;
  #listeners = new Set();

  constructor(world) {
    this.world = world;
    this.clock = new ProcessClock(world.clock);
    this.cache = world.truth;
    const options = { replica: 'simulated', clock: this.clock, log: silent, meter: { count() {} } };
    this.runtime = new Runtime({ ...options, backplane: this.#backplane() });
    this.runtime.start();
    const onKeysChanged = (listener, signal) => this.#subscribe(listener, signal);
    this.runtime.host({ kind: 'sender', schema: z.never(), keys: () => SENDERS, start: (c) => this.#sender(c) });
    this.runtime.host({
      ...receiverMail,
      keys: () => this.cache.receivers,
      onKeysChanged,
      start: (context) => this.#receiver(context),
    });
  }

  /** A watch is late, and may skip versions, but never goes back. */
  hear(truth) {
    this.clock.after(this.#latency(), () => {
      if (truth.version <= this.cache.version) return;
      this.cache = truth;
      for (const listener of this.#listeners) listener();
    });
  }

  #subscribe(listener, signal) {
    this.#listeners.add(listener);
    onAbort(signal, () => this.#listeners.delete(listener));
  }

  #sender(context) {
    const state = () => {
      const { version, value } = this.cache.facts[context.key];
      const fact = { topic: context.key, version: String(version), message: { sender: context.key, value } };
      for (const receiver of RECEIVERS) context.tell(receiverMail, receiver, fact);
    };
    this.world.lives.push({ address: `sender/${context.key}`, context });
    this.#subscribe(state, context.signal);
    state();
    return {};
  }

  #receiver(context) {
    const life = { address: `receiver/${context.key}`, context, known: {} };
    this.world.lives.push(life);
    return {
      receive({ sender, value }) {
        if (life.doomed) throw new Error('an injected crash');
        life.known[sender] = value;
      },
    };
  }

  #latency() {
    return this.world.dice.between(0, this.link.slowestMs);
  }

  #isLost() {
    return this.world.dice.between(0, 100) < this.link.lossPercent;
  }

  /** The request or its reply may be lost, and a request may take effect after its caller has given up. */
  #call(effect) {
    return new Promise((resolve, reject) => {
      const cancel = this.clock.after(TIMEOUT_MS, () => reject(new Error('no answer')));
      const reply = (result) => (cancel(), resolve(result));
      this.world.clock.after(this.#latency(), async () => {
        if (this.#isLost() || this.world.isRedisDown) return;
        const result = await effect();
        if (!this.#isLost()) this.clock.after(this.#latency(), () => reply(result));
      });
    });
  }

  #backplane() {
    const { registry, transport } = this.world.backplane;
    const remote = (port, ...methods) =>
      Object.fromEntries(methods.map((name) => [name, (...args) => this.#call(() => port[name](...args))]));
    return {
      registry: {
        lifetimeMs: LIFETIME_MS,
        ...remote(registry, 'join', 'renew', 'acquire', 'release', 'leave'),
        onChange: (hint) => registry.onChange(() => this.#isLost() || this.clock.after(this.#latency(), hint)),
      },
      transport: {
        ...remote(transport, 'send', 'addDeadLetter'),
        listen: (session, receive) =>
          transport.listen(session, async (batch) => {
            this.clock.after(this.#latency(), () => receive(batch));
            const isRepeated = this.world.dice.between(0, 4) === 0;
            if (isRepeated) this.clock.after(this.world.dice.between(0, 5000), () => receive(batch));
          }),
      },
    };
  }
}

/** Replicas on one virtual clock. Each sender states a changing value to every receiver. */
export class Simulation {
  clock = new VirtualClock();
  backplane = memoryBackplane(LIFETIME_MS, this.clock);
  truth = {
    version: 1,
    receivers: RECEIVERS,
    facts: Object.fromEntries(SENDERS.map((sender) => [sender, { version: 1, value: 0 }])),
  };
  lives = [];
  #redisBackAt = 0;
  #everyReplica = [];
  #indexes;

  constructor(seed) {
    this.dice = new Dice(seed);
    this.#indexes = Array.from({ length: REPLICA_COUNT }, () => this.#startReplica());
  }

  get isRedisDown() {
    return this.clock.now() < this.#redisBackAt;
  }

  /** The lives that could send a write now. A frozen one counts, because it may wake at any instant. */
  entitled() {
    this.lives = this.lives.filter(({ context }) => !context.signal.aborted);
    return this.lives.filter(({ context }) => isEntitled(context));
  }

  /** Throws at the first instant at which an actor has two writers. */
  run(ms) {
    return this.clock.advance(ms, () => {
      const addresses = this.entitled().map(({ address }) => address);
      const twice = addresses.find((address, i) => addresses.indexOf(address) !== i);
      if (twice) throw new Error(`two replicas are entitled to write for ${twice} at ${this.clock.now()} ms`);
    });
  }

  apply({ is, index, ms, sender, value, receivers, link }) {
    const replica = this.#indexes[index];
    switch (is) {
      case 'change':
        return this.#publish((version) => ({ facts: { ...this.truth.facts, [sender]: { version, value } } }));
      case 'resize':
        return this.#publish(() => ({ receivers }));
      case 'kill':
        replica.isDead = true;
        replica.clock.freeze();
        return void (this.#indexes[index] = this.#startReplica());
      case 'terminate':
        void replica.runtime.stop();
        return void (this.#indexes[index] = this.#startReplica());
      case 'freeze':
        replica.clock.freeze();
        return void this.clock.after(ms, () => replica.isDead || replica.clock.thaw());
      case 'degrade':
        replica.link = link;
        return void this.clock.after(ms, () => (replica.link = CALM));
      case 'lose Redis':
        this.#redisBackAt = this.clock.now() + ms;
        return void this.clock.after(ms, () => this.backplane.registry.reset());
      case 'crash actors':
        return this.lives.forEach((life) => (life.doomed = true));
    }
  }

  async close() {
    const stops = this.#everyReplica.map(({ runtime, clock }) => (clock.thaw(), runtime.stop()));
    await this.clock.advance(20_000);
    await Promise.all(stops);
  }

  #startReplica() {
    const replica = new Replica(this);
    this.#everyReplica.push(replica);
    return replica;
  }

  #publish(change) {
    const version = this.truth.version + 1;
    this.truth = { ...this.truth, ...change(version), version };
    for (const replica of this.#everyReplica) replica.hear(this.truth);
  }
}
