import { expect, test } from 'vitest';
import { HubPace, IN_FLIGHT, SLOW_READ_MS } from '../../src/server/hub-pace.js';
import { recordingLog } from '../support/actors.js';

const [QUICK, SLOW] = [SLOW_READ_MS, SLOW_READ_MS + 1];

function setUp() {
  const { lines, log } = recordingLog();
  const pace = new HubPace(log);
  const after = (readMs) => {
    pace.heed(readMs);
    return pace.inFlight;
  };
  return { lines, after };
}

test('slow reads halve the requests in flight, but never to none', () => {
  expect(Array(6).fill(SLOW).map(setUp().after)).toEqual([32, 16, 8, 4, 4, 4]);
});

test('quick reads win them back step by step, up to the bound', () => {
  const { after } = setUp();
  expect([QUICK, SLOW, QUICK, QUICK].map(after)).toEqual([64, 32, 36, 40]);
  expect(Math.max(...Array(20).fill(QUICK).map(after))).toBe(IN_FLIGHT.most);
});

test('a slow spell is logged once', () => {
  const { lines, after } = setUp();
  [QUICK, SLOW, SLOW, QUICK, SLOW].forEach(after);
  expect(lines).toMatchObject([{ readMs: SLOW, msg: expect.stringContaining('the hub answers slowly') }]);
});
