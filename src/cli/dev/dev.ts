import path from 'node:path';
import { createOwnToken } from '../../api/identity/tokens.js';
import { messageOf } from '../../system/errors.js';
import { packageFile } from '../../system/package-file.js';
import { interruption } from '../interruption.js';
import { chartTour } from './chart-tour.js';
import { kubeconfigFor, Lab } from './lab.js';
import { until } from './processes.js';
import { locatePrograms, locateTools, type Say, type Tools } from './programs.js';
import { stagesTour } from './stages-tour.js';
import { EXAMPLES, type Fleet, SPARE, startFleet, tour } from './tour.js';

const CLI = packageFile('dist/cli/main.js');

const quoted = (text: string): string => `'${text.replaceAll("'", `'\\''`)}'`;

/** The token is in the fragment, which a browser never sends. */
async function signInLink({ hub, replicas: [replica] }: Fleet): Promise<string> {
  const { token } = await until('the hub takes API tokens', () =>
    createOwnToken(hub.api, { description: 'the link that troupe dev printed' }),
  );
  return `${replica?.url ?? ''}/console/#token=${token}`;
}

function instructions(lab: Lab, fleet: Fleet, link: string, { helm, git, kustomize }: Tools): string {
  const kubeconfig = kubeconfigFor(fleet.hub, { token: lab.adminToken }, [...fleet.members, fleet.spare]);
  return `
The fleet is up. This link signs you in to its console:

  ${link}

In another terminal:

  export KUBECONFIG=${quoted(lab.write('kubeconfig', kubeconfig))}
  export TROUPE_REDIS=${fleet.redis.url}
  export TROUPE_HELM=${quoted(helm)} TROUPE_GIT=${quoted(git)} TROUPE_KUSTOMIZE=${quoted(kustomize)}
  troupe() { ${lab.troupe.map(quoted).join(' ')} "$@"; }
  alias kubectl=${quoted(lab.programs.kubectl)}    # if you have none

  troupe status
  troupe cluster add ${SPARE} --context ${SPARE} --label env=prod    # the add-ons follow
  kubectl apply -f ${quoted(path.join(EXAMPLES, 'new-version'))}
  troupe rollout status hello    # production waits for you
  troupe rollout promote hello --to production
  troupe rollout status hello
  kubectl apply -f ${quoted(path.join(EXAMPLES, 'bad-version'))}
  troupe rollout status hello    # it halts in staging
  troupe explain hello staging
  troupe rollout undo hello --placement staging

Logs are in ${lab.folder}. Ctrl-C stops everything and deletes that folder.`;
}

export async function dev({ exit }: { readonly exit: boolean }): Promise<void> {
  const began = performance.now();
  const say: Say = (line) => console.log(`[${((performance.now() - began) / 1000).toFixed(0).padStart(3)}s] ${line}`);
  const [programs, tools] = [locatePrograms(say), locateTools(say)];
  const lab = new Lab(programs, [process.execPath, CLI]);
  const interrupted = interruption();

  const run = async (): Promise<'finished'> => {
    const fleet = await startFleet(lab, tools, say);
    await tour(fleet, say);
    await Promise.all([stagesTour(fleet, say), chartTour(lab, tools.helm, fleet, say)]);
    if (exit) return 'finished';
    console.log(instructions(lab, fleet, await signInLink(fleet), tools));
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
