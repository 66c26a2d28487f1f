import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Mailbox, MAILBOX_LIMIT, RESYNC_MS } from '../../../src/system/mailbox.js';
import { Outbox } from '../../../src/system/outbox.js';
import { envelope } from '../../support/actors.js';

function drain(mailbox) {
  const messages = [];
  for (let entry; (entry = mailbox.take());) messages.push(entry.envelope.message);
  return messages;
}

test('whatever the order and however often mail arrives, only the newest version of a topic is read', () => {
  const versions = fc.array(fc.bigInt({ min: 0n, max: 10n ** 25n }), { minLength: 1 });
  const rule = fc.property(versions, (all) => {
    const mailbox = new Mailbox();
    for (const [sequence, version] of [...all, ...all].entries()) {
      mailbox.put(envelope({ version: String(version), sequence, message: version }), 0);
    }
    expect(drain(mailbox)).toEqual([all.reduce((a, b) => (a > b ? a : b))]);
  });
  fc.assert(rule, { seed: 1 });
});

test('the version outranks the lock epoch, and the epoch outranks the count', () => {
  const mailbox = new Mailbox();
  mailbox.put(envelope({ version: '7', epoch: 2, sequence: 1 }), 0);
  expect(mailbox.put(envelope({ version: '6', epoch: 9 }), 0)).toBe('outdated');
  expect(mailbox.put(envelope({ version: '7', epoch: 1, sequence: 9 }), 0)).toBe('outdated');
  expect(mailbox.put(envelope({ version: '7', epoch: 2, sequence: 2 }), 0)).toBe('accepted');
});

test('a message that was read is not read again when it is repeated, but is after a restart', () => {
  const mailbox = new Mailbox();
  mailbox.put(envelope(), 0);
  drain(mailbox);
  mailbox.put(envelope({ hops: 2 }), 1);
  expect(drain(mailbox)).toEqual([]);
  mailbox.rewind();
  expect(drain(mailbox)).toEqual(['hello']);
});

test('a full mailbox refuses new topics and still takes news of known ones', () => {
  const mailbox = new Mailbox();
  for (let i = 0; i < MAILBOX_LIMIT; i++) mailbox.put(envelope({ topic: String(i) }), 0);
  expect(mailbox.put(envelope({ topic: 'new' }), 0)).toBe('full');
  expect(mailbox.put(envelope({ topic: '0', sequence: 2 }), 0)).toBe('accepted');
});

test('a topic that is no longer repeated is forgotten, so versions can start again from a restored etcd', () => {
  const mailbox = new Mailbox();
  for (const topic of ['quiet', 'repeated']) mailbox.put(envelope({ topic, version: '900' }), 0);
  drain(mailbox);
  mailbox.put(envelope({ topic: 'repeated', version: '900' }), 2 * RESYNC_MS);
  mailbox.expire(3 * RESYNC_MS);
  expect(mailbox.put(envelope({ topic: 'quiet' }), 3 * RESYNC_MS)).toBe('accepted');
  expect(mailbox.put(envelope({ topic: 'repeated' }), 3 * RESYNC_MS)).toBe('outdated');
});

const state = (outbox, version, message) => outbox.state('probe/a', { topic: 'topic', version, message });

test('a fact that is unchanged is not sent again, unless it was retracted', () => {
  const outbox = new Outbox('sender/a', 1);
  state(outbox, '1', { on: true });
  expect(state(outbox, '1', { on: true })).toBeUndefined();
  outbox.retract('probe/a', 'topic');
  expect([...outbox.facts(() => true)]).toEqual([]);
  expect(state(outbox, '1', { on: true })).toMatchObject({ message: { on: true } });
});

test("a new owner whose cache skips the old owner's last version still overrules it", () => {
  const [mailbox, oldOwner, newOwner] = [new Mailbox(), new Outbox('sender/a', 1), new Outbox('sender/a', 2)];
  mailbox.put(state(oldOwner, '7', 'off'), 0);
  mailbox.put(state(newOwner, '5', 'on'), 0);
  mailbox.put(state(newOwner, '9', 'on'), 0);
  expect(drain(mailbox)).toEqual(['on']);
});

test('the same fact at a newer version does not disturb the recipient', () => {
  const [mailbox, outbox] = [new Mailbox(), new Outbox('sender/a', 1)];
  mailbox.put(state(outbox, '5', 'on'), 0);
  drain(mailbox);
  mailbox.put(state(outbox, '9', 'on'), 0);
  expect(drain(mailbox)).toEqual([]);
  expect(mailbox.put(envelope({ version: '7', sequence: 2 }), 0)).toBe('outdated');
});
