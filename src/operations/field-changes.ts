import { describe, identityOf, idOfManifest, type Manifest } from '../domain/manifest.js';
import type { Redact } from '../domain/redact.js';
import { toJson } from '../resources/json.js';
import { keyOf } from '../resources/meta.js';
import type { Rendered } from './contents.js';
import type { FieldChange, ObjectChange } from './effects.js';

const HIDDEN = '(hidden)';

const isBranch = (value: unknown): value is object => typeof value === 'object' && value !== null;
const memberOf = (value: unknown, key: string): unknown =>
  isBranch(value) && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined;
const keysOf = (value: unknown): string[] => (isBranch(value) ? Object.keys(value) : []);

function textOf(value: unknown, isSecret: boolean): string | undefined {
  if (value === undefined || keysOf(value).length > 0) return undefined;
  // A proxy's URL may hold a password.
  return isSecret ? HIDDEN : toJson(value).replace(/(?<=:\/\/)[^/@\s]+@/g, `${HIDDEN}@`);
}

/** Goes down to single values, so that a Secret is recognised even inside another object. */
function fieldChanges(before: unknown, after: unknown, path: string, inSecret: boolean): FieldChange[] {
  const isSecret = inSecret || [before, after].some((value) => memberOf(value, 'kind') === 'Secret');
  const keys = [...new Set([...keysOf(before), ...keysOf(after)])];
  const isList = Array.isArray(before) || Array.isArray(after);
  const pathTo = (key: string): string =>
    isList ? `${path}[${key}]` : /^[\w-]+$/.test(key) ? `${path}.${key}` : `${path}[${JSON.stringify(key)}]`;
  const within = keys.flatMap((key) =>
    fieldChanges(memberOf(before, key), memberOf(after, key), pathTo(key), isSecret),
  );
  const [from, to] = [textOf(before, isSecret), textOf(after, isSecret)];
  const isAlike = (from ?? to) === undefined || before === after || (isBranch(before) && isBranch(after));
  return isAlike ? within : [{ path: path.replace(/^\./, ''), from, to }, ...within];
}

/** Takes the secret values of all these out of a text. */
export function redactorOf(...renders: readonly Rendered[]): Redact {
  return (text) => renders.reduce((rest, { redact }) => redact?.(rest) ?? rest, text);
}

/** The executor is no object, but it decides whether any of them can be applied. */
function executorChanges(before: Rendered, after: Rendered): ObjectChange[] {
  const [from, to] = [before, after].map(({ account }) => account && JSON.stringify(keyOf(account)));
  if (from === to || after.objects.length === 0) return [];
  const remark = to
    ? 'its rights on the cluster are not checked here'
    : "Troupe's or the work agent's own rights apply";
  return [{ is: 'changed', object: 'executor', remark, fields: [{ path: 'serviceAccount', from, to }] }];
}

/** What turns one render into another. It has no value of a Secret, and no value at all if a Secret went into either. */
export function objectChanges(before: Rendered, after: Rendered): ObjectChange[] {
  const byId = ({ objects }: Rendered): Map<string, Manifest> =>
    new Map(objects.map((manifest) => [idOfManifest(manifest), manifest]));
  const [was, is] = [byId(before), byId(after)];
  const redacted = redactorOf(before, after);
  const ofObjects = [...new Map([...is, ...was])].flatMap(([id, manifest]): ObjectChange[] => {
    const object = redacted(describe(identityOf(manifest)));
    if (!was.has(id) || !is.has(id)) return [{ is: is.has(id) ? 'created' : 'deleted', object, fields: [] }];
    const changes = fieldChanges(was.get(id), is.get(id), '', Boolean(before.redact ?? after.redact));
    const fields = changes.map((change) => ({ ...change, path: redacted(change.path) }));
    return fields.length > 0 ? [{ is: 'changed', object, fields }] : [];
  });
  return [...executorChanges(before, after), ...ofObjects];
}
