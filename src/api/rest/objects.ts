import { z } from 'zod';
import { collectionPath, objectPath } from '../../adapters/kubernetes/paths.js';
import type { Call as HubCall } from '../../adapters/kubernetes/requester.js';
import { isDnsLabel } from '../../resources/marks.js';
import type { Ref } from '../../resources/meta.js';
import { type Call, type Input, Reply } from '../contract.js';
import { HttpError, invalid, parseInput } from '../errors.js';
import type { HubAccess } from '../hub-access.js';
import type { StoredType } from './catalog.js';
import { allowOnly, choice, single } from './query.js';
import { linked, objectIn, refIn, type Resource, resourceOf, rightsOver, urlOf, withoutEnvelope } from './resource.js';

export const CASCADES = ['Background', 'Foreground', 'Orphan'] as const;
/** Not Troupe's own name, since these are a user's edits. */
const FIELD_MANAGER = 'troupe-api';

const finalizing = z.object({ metadata: z.object({ deletionTimestamp: z.string() }) });

type Request = Call & Input;

function isDryRun(call: Request): boolean {
  const dryRun = (choice(call.query, 'dryRun', ['true', 'false', 'All']) ?? 'false') !== 'false';
  if (dryRun) call.note({ dryRun });
  return dryRun;
}

/** Strict, so that a misspelt field is refused and not dropped. */
function writeOptions(call: Request, ...others: string[]): string {
  allowOnly(call.query, 'dryRun', ...others);
  return `?fieldManager=${FIELD_MANAGER}&fieldValidation=Strict${isDryRun(call) ? '&dryRun=All' : ''}`;
}

function assertSame(field: 'name' | 'namespace', sent: Partial<Ref>, ref: Partial<Ref>): void {
  if (!sent[field] || sent[field] === ref[field]) return;
  throw invalid('InvalidFormat', `metadata.${field}`, 'it differs from the one in the URL');
}

/** Reads and changes single objects. Each is one request to the hub as the caller, so its RBAC and admission decide. */
export class Objects {
  constructor(private readonly hub: HubAccess) {}

  async create(call: Request, type: StoredType): Promise<Reply> {
    const options = writeOptions(call, ...(type.kind.namespaced ? ['namespace'] : []));
    const { kind, object: body } = objectIn(type.kind, call.body);
    const { name } = body.metadata;
    const namespace = single(call.query, 'namespace') ?? body.metadata.namespace;
    call.note({ name, namespace });
    assertSame('namespace', body.metadata, { namespace });
    if (kind.namespaced && !isDnsLabel(namespace ?? '')) {
      throw invalid(namespace ? 'InvalidFormat' : 'MissingRequired', 'metadata.namespace', 'it must name a namespace');
    }
    const path = collectionPath(kind, namespace) + options;
    const resource = resourceOf(type, await this.hub.send(call.caller, { method: 'POST', path, body }));
    call.note({ name: resource.metadata.name });
    return new Reply(201, await this.#shown(call, type, resource), { location: urlOf(call.base, type, resource.id) });
  }

  async replace(call: Request, type: StoredType, id: string): Promise<object> {
    const [ref, options] = [refIn(type.kind, id), writeOptions(call)];
    const { kind, object } = objectIn(type.kind, call.body);
    assertSame('name', object.metadata, ref);
    assertSame('namespace', object.metadata, ref);
    if (!object.metadata.resourceVersion) {
      const advice = 'PUT replaces the version that was read; to change some fields whatever the version, use PATCH';
      throw invalid('MissingRequired', 'metadata.resourceVersion', advice);
    }
    const body = { ...object, metadata: { ...object.metadata, ...ref } };
    return this.#exchange(call, type, ref, { method: 'PUT', path: objectPath(kind, ref) + options, body });
  }

  async patch(call: Request, type: StoredType, id: string): Promise<object> {
    const ref = refIn(type.kind, id);
    const path = objectPath(type.kind, ref) + writeOptions(call);
    const body = withoutEnvelope(parseInput(z.looseObject({}), call.body));
    const contentType = 'application/merge-patch+json';
    return this.#exchange(call, type, ref, { method: 'PATCH', path, contentType, body });
  }

  /** Answers with the object while finalizers keep it, and otherwise with nothing. */
  async remove(call: Request, type: StoredType, id: string): Promise<object | undefined> {
    const path = objectPath(type.kind, refIn(type.kind, id));
    allowOnly(call.query, 'cascade', 'resourceVersion', 'dryRun');
    // Someone who sends "orphan" in a body must not get an uninstall.
    if (Object.keys(call.body ?? {}).length > 0) {
      throw new HttpError(
        'InvalidBodyContent',
        'DELETE takes no body: its options are cascade, resourceVersion and dryRun',
      );
    }
    const body = {
      apiVersion: 'v1',
      kind: 'DeleteOptions',
      propagationPolicy: choice(call.query, 'cascade', CASCADES),
      preconditions: { resourceVersion: single(call.query, 'resourceVersion') },
      dryRun: isDryRun(call) ? ['All'] : undefined,
    };
    call.note({ cascade: body.propagationPolicy });
    const answer = await this.hub.send(call.caller, { method: 'DELETE', path, body });
    return finalizing.safeParse(answer).success ? this.#shown(call, type, resourceOf(type, answer)) : undefined;
  }

  async act(call: Request, type: StoredType, id: string): Promise<unknown> {
    const name = single(call.query, 'action');
    const action = type.actions.get(name ?? '');
    if (!action) {
      const offered = [...type.actions.keys()].join(', ') || 'none';
      throw invalid('InvalidAction', 'action', `${JSON.stringify(name ?? '')} is not one of this type's: ${offered}`);
    }
    allowOnly(call.query, 'action');
    const object = await call.hub.get({ ...action.kind, version: type.kind.version }, refIn(type.kind, id));
    if (!object) throw new HttpError('NotFound', `there is no ${type.kind.kind} ${id}`);
    if (!action.runsWhenUnavailable && action.available?.(object) === false) {
      throw new HttpError('ActionNotAvailable', `${action.name} does not apply to ${id} as it is now`);
    }
    const input = parseInput(action.input ?? z.strictObject({}), call.body ?? {});
    return (await action.run(call, object, input)) ?? this.read(call, type, id);
  }

  async read(call: Call, type: StoredType, id: string): Promise<object> {
    const ref = refIn(type.kind, id);
    return this.#exchange(call, type, ref, { method: 'GET', path: objectPath(type.kind, ref) });
  }

  /** The rights come first, so that the hub's reply is not held in its parsed form while they are asked for. */
  async #exchange(call: Call, type: StoredType, ref: Ref, request: HubCall): Promise<object> {
    const rights = await rightsOver(call, type, ref).catch(() => undefined);
    return linked(call.base, type, resourceOf(type, await this.hub.send(call.caller, request)), rights);
  }

  /** A write that has happened must not look failed for want of its links. */
  async #shown(call: Request, type: StoredType, resource: Resource): Promise<object> {
    return linked(call.base, type, resource, await rightsOver(call, type, resource.metadata).catch(() => undefined));
  }
}
