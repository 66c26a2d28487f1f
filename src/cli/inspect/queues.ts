import { counted } from '../../resources/examples.js';
import type { DeadLetter, Envelope } from '../../system/envelope.js';
import { grouped } from '../../system/grouped.js';
import type { QueueView } from '../../system/inspector.js';
import type { Backplane } from '../../system/ports.js';
import { EXIT, type ExitCode } from '../exit.js';
import { age, ageOf, type Column, remark, show, table } from '../output.js';
import { noReplicas, withBackplane } from './backplane.js';
import type { ListFlags } from './flags.js';

/** A replica reads its mail within milliseconds, so anything older is stuck. */
const STUCK_MS = 5000;

type DeadLetterView = Pick<DeadLetter, 'cause' | 'at'> & Pick<Envelope, 'from' | 'topic'> & { readonly actor: string };

const viewOf = ({ envelope: { to, from, topic }, cause, at }: DeadLetter): DeadLetterView => ({
  actor: to,
  from,
  topic,
  cause,
  at,
});

const QUEUE_COLUMNS: readonly Column<QueueView>[] = [
  { title: 'REPLICA', cell: ({ replica }) => replica },
  { title: 'DEPTH', cell: ({ depth }) => depth },
  {
    title: 'OLDEST',
    cell: ({ oldestMs: ms }) => (ms === undefined ? ms : { text: age(ms), tone: ms > STUCK_MS ? 'bad' : undefined }),
  },
  { title: 'SESSION', cell: ({ session }) => session, wide: true },
];

const DEAD_LETTER_COLUMNS: readonly Column<DeadLetterView>[] = [
  { title: 'SET ASIDE BY', cell: ({ actor }) => actor },
  { title: 'FROM', cell: ({ from }) => from },
  { title: 'TOPIC', cell: ({ topic }) => topic, wide: true },
  { title: 'AGE', cell: ({ at }) => ageOf(at) },
  { title: 'CAUSE', cell: ({ cause }) => cause },
];

/** The actor tries the newest message that it has on the topic. The copy in Redis may be outdated, and is never sent. */
async function retry({ registry, transport }: Backplane, address: string | undefined): Promise<DeadLetter[]> {
  const [{ locks }, all] = await Promise.all([registry.snapshot(), transport.readDeadLetters()]);
  const entries = all.filter(({ envelope }) => (address ?? envelope.to) === envelope.to);
  if (address !== undefined && entries.length === 0) throw new Error(`${address} has set no message aside`);
  for (const [session, held] of grouped(entries, ({ envelope }) => locks.get(envelope.to)?.session)) {
    if (session === undefined) continue;
    await transport.send(
      session,
      held.map(({ envelope: { to, topic } }) => ({ instruction: 'retry.v1', address: to, topic })),
    );
  }
  const idOf = ({ envelope, at }: DeadLetter): string => `${envelope.to} ${envelope.topic} ${at}`;
  const retried = new Set(entries.map(idOf));
  await transport.dropDeadLetters((entry) => retried.has(idOf(entry)));
  return entries;
}

export async function queues(flags: ListFlags, verb?: string, address?: string): Promise<ExitCode> {
  if (verb !== undefined && verb !== 'retry') {
    throw new Error(`unknown argument "${verb}": try troupe queues retry [ADDRESS]`);
  }
  return withBackplane(flags, async (backplane, inspector) => {
    if (verb) {
      const retried = (await retry(backplane, address)).map(viewOf);
      const done = `Retrying ${counted(retried.length, 'message')}. Any that fails again returns to troupe queues.`;
      await show(flags.output, { retried }, () => [retried.length > 0 ? done : 'No message is set aside.']);
      return EXIT.ok;
    }
    const [views, setAside] = [await inspector.queues(), (await backplane.transport.readDeadLetters()).map(viewOf)];
    if (views.length === 0) remark(noReplicas(flags));
    await show(flags.output, { queues: views, setAside }, () => [
      ...table(views, QUEUE_COLUMNS, flags.output),
      '',
      ...(setAside.length > 0 ? table(setAside, DEAD_LETTER_COLUMNS, flags.output) : ['No message is set aside.']),
    ]);
    return setAside.length > 0 || views.length === 0 ? EXIT.no : EXIT.ok;
  });
}
