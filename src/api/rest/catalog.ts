import { type CustomKind, type KindName, resourceNameOf } from '../../resources/kind.js';
import { ApiTokens } from '../../resources/tokens.js';
import type { Action, View } from '../contract.js';
import { HttpError } from '../errors.js';

export interface StoredType {
  readonly is: 'stored';
  readonly id: string;
  readonly plural: string;
  readonly kind: CustomKind;
  readonly actions: Map<string, Action>;
}

export interface ComputedType extends View {
  readonly is: 'computed';
}

export type ResourceType = StoredType | ComputedType;

/** The API's own names below `/v1`, which no kind may take. */
const RESERVED = new Set(['actors', 'replicas', 'schemas', 'subscribe', 'tokens', 'whoami']);

/** The types that `/v1` serves. */
export class Catalog {
  readonly types: ResourceType[] = [];

  constructor(kinds: readonly CustomKind[]) {
    // Tokens have routes of their own, which show no hashes and let nobody choose a user.
    for (const kind of kinds.filter((each) => resourceNameOf(each) !== resourceNameOf(ApiTokens))) {
      const [id, { plural, group }] = [kind.kind.toLowerCase(), kind];
      // As for kubectl, the group tells apart two kinds of one name. The first keeps the short one.
      const suffix = RESERVED.has(plural) || this.#isTaken(id, plural) ? `.${group}` : '';
      this.types.push({ is: 'stored', id: id + suffix, plural: plural + suffix, kind, actions: new Map() });
    }
  }

  get stored(): StoredType[] {
    return this.types.filter((type) => type.is === 'stored');
  }

  serves(kind: KindName): boolean {
    return this.#typeOf(kind) !== undefined;
  }

  addView(view: View): void {
    if (this.#isTaken(view.id, view.plural)) throw new Error(`/v1/${view.plural} is taken`);
    this.types.push({ ...view, is: 'computed' });
  }

  addAction(action: Action): void {
    const { name, kind } = action;
    const type = this.#typeOf(kind);
    if (!type) throw new Error(`the action ${name} is for ${resourceNameOf(kind)}, which is not among the schemas`);
    if (!/^[a-zA-Z][\w-]*$/.test(name)) throw new Error(`${JSON.stringify(name)} is not a name for an action`);
    if (type.actions.has(name)) throw new Error(`${type.plural} have an action ${name} already`);
    type.actions.set(name, action);
  }

  /** By its id or its plural, in any case. Throws a 404. */
  named(name = ''): ResourceType {
    const wanted = name.toLowerCase();
    const type = this.types.find(({ plural }) => plural === wanted) ?? this.types.find(({ id }) => id === wanted);
    if (type) return type;
    throw new HttpError('NotFound', `there is no type ${JSON.stringify(name)}: /v1/schemas lists them`);
  }

  #typeOf(kind: KindName): StoredType | undefined {
    return this.stored.find((each) => resourceNameOf(each.kind) === resourceNameOf(kind));
  }

  #isTaken(id: string, plural: string): boolean {
    return this.types.some((type) => type.id === id || type.plural === plural);
  }
}
