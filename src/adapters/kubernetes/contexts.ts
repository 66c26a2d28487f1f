import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { z } from 'zod';
import { MIB, type SizeLimits } from '../../resources/size.js';
import { messageOf } from '../../system/errors.js';
import { hubProfile, withAbsolutePaths } from './hub-profile.js';
import {
  documentIn,
  kubeconfigSchema,
  type Profile,
  profileOf,
  text,
  validated,
  withProxyFrom,
  word,
} from './kubeconfig.js';

const FILE_LIMITS: SizeLimits = { bytes: 64 * MIB, values: 4_000_000 };

const entries = z.array(z.looseObject({ name: word })).nullish();
const context = z.object({ cluster: text, user: text, namespace: text });
/** Only the chosen context is checked in full, so that a broken one does not make the others unusable. */
const outline = z.object({
  'current-context': text,
  clusters: entries,
  users: entries,
  contexts: z.array(z.object({ name: word, context: context.nullish() })).nullish(),
});

type Loaded = z.infer<typeof outline> & { readonly file: string };

export interface Choice {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
}

export interface Chosen {
  readonly profile: Profile;
  /** The context's, for objects that name none. */
  readonly namespace: string;
}

function load(file: string): Loaded {
  try {
    return { ...validated(outline, documentIn(readFileSync(file), FILE_LIMITS) ?? {}), file };
  } catch (error) {
    throw new Error(`cannot use the kubeconfig ${file}: ${messageOf(error)}`, { cause: error });
  }
}

function filesFor({ kubeconfig }: Choice, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) return [kubeconfig];
  const listed = (env.KUBECONFIG ?? '').split(path.delimiter).filter(Boolean);
  return (listed.length > 0 ? listed : [path.join(env.HOME ?? homedir(), '.kube', 'config')]).filter(existsSync);
}

/** Chooses as kubectl does: of several files, the first that has a name or a current context wins. */
export function chooseContext(choice: Choice, env: NodeJS.ProcessEnv): Chosen {
  const configs = filesFor(choice, env).map(load);
  if (configs.length === 0) {
    const isInPod = env.KUBERNETES_SERVICE_HOST && !env.KUBECONFIG && !choice.context;
    if (isInPod) return { profile: hubProfile(undefined, env), namespace: 'default' };
    throw new Error(
      `there is no kubeconfig at ${env.KUBECONFIG || '~/.kube/config'}: set KUBECONFIG, or give --kubeconfig`,
    );
  }
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const known = [...new Set(contexts.map((each) => each.name))];
  const current = configs.map((config) => config['current-context']).find(Boolean);
  const wanted = choice.context ?? current ?? (known.length === 1 ? known[0] : undefined);
  const chosen = contexts.find((each) => each.name === wanted)?.context;
  if (!chosen) {
    const lack = wanted === undefined ? 'no current context' : `no context ${JSON.stringify(wanted)}`;
    throw new Error(`the kubeconfig has ${lack}; it has: ${known.slice(0, 20).join(', ') || 'none'}`);
  }
  const find = (list: 'clusters' | 'users', named: unknown): { file: string; entry: object }[] =>
    configs.flatMap(
      ({ file, [list]: all }) => all?.filter((each) => each.name === named).map((entry) => ({ file, entry })) ?? [],
    );
  const [[cluster], [user]] = [find('clusters', chosen.cluster), find('users', chosen.user)];
  const minified = {
    contexts: [{ name: wanted, context: chosen }],
    clusters: cluster && [cluster.entry],
    users: user && [user.entry],
  };
  const profile = profileOf(validated(kubeconfigSchema, minified));
  return {
    profile: withProxyFrom(env, withAbsolutePaths(profile, cluster?.file ?? '', user?.file ?? '')),
    namespace: chosen.namespace || 'default',
  };
}
