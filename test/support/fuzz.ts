import fc from 'fast-check';
import { expect, test } from 'vitest';

/** How long each parser is fuzzed, from a new seed. `npm run fuzz` sets it. Without it, a run is seeded and quick. */
const SECONDS = Number(process.env.FUZZ_SECONDS ?? 0);
const SLOWEST_INPUT_MS = 1000;

/**
 * Texts made of a grammar's fragments and of noise. Now and then a fragment is repeated thousands of times, which finds
 * recursion without a bound and patterns that backtrack.
 */
export function textsOf(fragments, { longest = 200_000 } = {}) {
  const fragment = fc.constantFrom(...fragments);
  const run = fc
    .tuple(fc.array(fragment, { minLength: 1, maxLength: 3 }), fc.constantFrom(10, 300, 5000, 50_000))
    .map(([parts, times]) => parts.join('').repeat(times));
  const part = fc.oneof(
    { weight: 20, arbitrary: fragment },
    { weight: 2, arbitrary: fc.string({ unit: 'binary', maxLength: 3 }) },
    { weight: 1, arbitrary: run },
  );
  return fc.array(part, { maxLength: 24, size: 'max' }).map((parts) => parts.join('').slice(0, longest));
}

/** What `parse` returns, or nothing if it refuses its input with a `Refusal`. Any other error is a fault. */
export async function unlessRefused(Refusal, parse) {
  try {
    return await parse();
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

/** A test that `check` passes for every input. In a long run, no input may take more than a second of CPU either. */
export function fuzz(title, inputs, check, { numRuns = 200 } = {}) {
  const property = fc.asyncProperty(inputs, async (input) => {
    const before = process.cpuUsage();
    await check(input);
    if (SECONDS) expect(process.cpuUsage(before).user / 1000, 'milliseconds of CPU').toBeLessThan(SLOWEST_INPUT_MS);
  });
  const long = { numRuns: Number.MAX_SAFE_INTEGER, interruptAfterTimeLimit: SECONDS * 1000, endOnFailure: true };
  test(title, () => fc.assert(property, SECONDS ? long : { seed: 7, numRuns }), (SECONDS + 60) * 1000);
}
