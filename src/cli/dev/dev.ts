import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { createToken } from '../../api/identity/tokens.js';
import { whoAmI } from '../../resources/identity.js';
import { messageOf } from '../../system/errors.js';
import { interruption } from '../interruption.js';
import { chartTour } from './chart-tour.js';
import { Lab } from './lab.js';
import { until } from './processes.js';
import { locatePrograms, locateTool } from './programs.js';
import { type Fleet, startFleet, tour } from './tour.js';

const CLI = fileURLToPath(new URL('../main.js', import.meta.url));

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** The token is in the fragment, which a browser never sends. */
async function signInLink({ hub, replicas: [replica] }: Fleet): Promise<string> {
  const { token } = await until('the hub takes API tokens', async () =>
    createToken(hub.api, await whoAmI(hub.api), { description: 'the link that troupe dev printed' }),
  );
  return `${replica?.url ?? ''}/console/#token=${token}`;
}

function invitation(lab: Lab, { hub }: Fleet, link: string): string {
  return `
The fleet is up. This link signs you in to its console:

  ${link}

In another terminal:

  export KUBECONFIG=${quoted(hub.file)}
  alias kubectl=${quoted(lab.programs.kubectl)}    # if you have none

  kubectl get managedclusteraddons -A
  kubectl label -n troupe-system secret staging env=prod --overwrite    # the add-on follows
  kubectl --kubeconfig ${quoted(path.join(lab.folder, 'staging.kubeconfig'))} get all,configmaps -n hello

Logs are in ${lab.folder}. Ctrl-C stops everything and deletes that folder.`;
}

export async function dev({ exit }: { readonly exit: boolean }): Promise<void> {
  const began = performance.now();
  const say = (line: string): void =>
    console.log(`[${((performance.now() - began) / 1000).toFixed(0).padStart(3)}s] ${line}`);
  const [programs, helm] = [locatePrograms(say), locateTool('helm', say)];
  const lab = new Lab(programs, [process.execPath, CLI]);
  const interrupted = interruption();

  const run = async (): Promise<'finished'> => {
    const fleet = await startFleet(lab, helm, say);
    await tour(fleet, say);
    await chartTour(lab, helm, fleet, say);
    if (exit) return 'finished';
    console.log(invitation(lab, fleet, await signInLink(fleet)));
    await interrupted;
    return 'finished';
  };
  const ending = await Promise.race([interrupted, run()]).catch(async (error: unknown) => {
    await lab.close({ keepLogs: true });
    throw new Error(`${messageOf(error)}\nThe logs are in ${lab.folder}`);
  });
  await lab.close();
  say('Stopped every process');
  if (exit && ending !== 'finished') throw new Error('interrupted before the add-on arrived');
}
