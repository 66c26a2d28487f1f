import pLimit from 'p-limit';

/** Requests of one add-on in flight, so that a large one leaves room for the others on its member. */
const CONCURRENCY = 4;

/** Starts nothing more after a failure, and throws it only when no write is left in flight. */
export async function concurrently<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<R[]> {
  const limit = pLimit(CONCURRENCY);
  let failure: { readonly error: unknown } | undefined;
  const attempt = async (item: T): Promise<R> => {
    if (failure) throw failure.error;
    try {
      return await work(item);
    } catch (error) {
      failure ??= { error };
      throw error;
    }
  };
  const running = items.map((item) => limit(attempt, item));
  await Promise.allSettled(running);
  return Promise.all(running);
}
