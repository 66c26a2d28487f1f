import { servedKind } from '../../operations/addon-controls.js';
import { runningControllers } from '../../operations/doctor.js';
import { awaitTest, requestTest, type TestResult } from '../../operations/notifier-test.js';
import { Notifiers } from '../../resources/notifier.js';
import { EXIT, type ExitCode } from '../exit.js';
import type { Values } from '../flags.js';
import { remark, show } from '../output.js';
import type { NOTIFY_TEST } from './flags.js';
import { open } from './session.js';

const EXIT_CODES = { delivered: EXIT.ok, failed: EXIT.no, pending: EXIT.timedOut };

function describe({ notifier, result, message = '' }: TestResult): string {
  if (result === 'delivered') return `The receiver of ${notifier} has taken the test message.`;
  if (result === 'failed') return `The test of ${notifier} has failed. ${message}`;
  return `No replica has tested ${notifier} within --timeout. The request stands: see troupe doctor`;
}

export async function test(flags: Values<typeof NOTIFY_TEST>, name: string): Promise<ExitCode> {
  const { output, timeout, namespace } = flags;
  const { reader, writer } = await open(flags);
  await servedKind(reader, Notifiers);
  const requested = await requestTest(writer, name);
  if ((await runningControllers(reader, namespace))?.includes('addons') === false) {
    remark(`No replica in ${namespace} is running add-ons: see troupe doctor`);
  }
  const tested = await awaitTest(reader, requested, AbortSignal.timeout(Math.min(Math.ceil(timeout), 2 ** 31 - 1)));
  await show(output, tested, () => [describe(tested)]);
  return EXIT_CODES[tested.result];
}
