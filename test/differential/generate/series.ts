import { Dice } from '../../../chaos/dice.js';
import { adopted, APPLIERS, idOf, type Manifest, type Series, type Step } from '../series.js';
import { dealt, type Drawing, maybe, oneOf, pick, Variant } from './choices.js';
import { customCrd, customKind } from './custom.js';
import { hooks } from './hooks.js';
import { builtInKinds, type Kind } from './kinds.js';

const STEPS = 5;
const OBJECTS = 18;

const isOneIn = (dice: Dice, odds: number): boolean => dice.between(0, odds) === 0;

/** One object of a series, which changes with each step, and is now and then left out or renamed. */
class Subject {
  readonly #variant: Variant;
  readonly #mayReplace: boolean;
  #suffix = '';

  constructor(
    { isClusterScoped, body, ...type }: Kind,
    name: string,
    namespace: string,
    private readonly drawing: Drawing,
  ) {
    this.#mayReplace = isOneIn(drawing.dice, 2);
    const annotations = {
      note: oneOf(undefined, 'a', ''),
      'troupe.dev/replace': this.#mayReplace ? 'true' : undefined,
    };
    const metadata = {
      ...(isClusterScoped ? { name: `${namespace}-${name}` } : { name, namespace }),
      labels: maybe({ version: oneOf('1', '2'), tier: oneOf(undefined, 'web') }),
      annotations,
    };
    this.#variant = new Variant({ ...type, metadata, ...body }, drawing);
  }

  next({ isOnlyChanged }: { isOnlyChanged: boolean }): { manifest: Manifest; isReplaced: boolean }[] {
    const isReplaced = this.#variant.change({ mayReplace: this.#mayReplace });
    const manifest = this.#variant.value() as Manifest;
    if (!isOnlyChanged && isOneIn(this.drawing.dice, 12)) this.#suffix += 'x';
    const metadata = { ...manifest.metadata, name: manifest.metadata.name + this.#suffix };
    return !isOnlyChanged && isOneIn(this.drawing.dice, 12)
      ? []
      : [{ manifest: { ...manifest, metadata }, isReplaced }];
  }
}

function adoptionOf(dice: Dice, source: Series['source'], hasHooks: boolean): Series['adoption'] {
  if (isOneIn(dice, 2)) return undefined;
  const possible = APPLIERS.filter((name) => (name.startsWith('helm') ? source === 'chart' : !hasHooks));
  const from = pick(dice, possible);
  return { from, at: from === 'kubectl-create' ? 1 : dice.between(1, 3) };
}

/** The same seed always gives the same series. */
export function generated(seed: number): Series {
  const [name, dice] = [`seed${seed}`, new Dice(seed)];
  const drawing = { dice, oddities: (['blanks', 'repeats'] as const).filter(() => isOneIn(dice, 4)) };
  const source = pick(dice, ['chart', 'chart', 'template'] as const);
  const hookList =
    source === 'chart' && isOneIn(dice, 3) ? new Variant(hooks(name), { dice, oddities: [] }) : undefined;
  const adoption = adoptionOf(dice, source, hookList !== undefined);
  const group = `${name}.example.com`;
  const kinds = [...dealt(dice, builtInKinds(), OBJECTS - 2), customKind(group), customKind(group)];
  const subjects = kinds.map((kind, index) => new Subject(kind, `${kind.kind.toLowerCase()}-${index}`, name, drawing));

  const steps = Array.from({ length: STEPS }, (_, index): Step => {
    const next = subjects.flatMap((subject) => subject.next({ isOnlyChanged: index === 0 }));
    hookList?.change({ mayReplace: false });
    return {
      is: 'apply',
      manifests: [...next.map(({ manifest }) => manifest), ...((hookList?.value() ?? []) as Manifest[])],
      meanwhile: index === 0 ? [customCrd(group)] : [],
      replaced: next.flatMap(({ manifest, isReplaced }) => (isReplaced ? [idOf(manifest)] : [])),
    };
  });
  const ending = (['rollback', 'uninstall'] as const).filter(() => isOneIn(dice, 2)).map((is) => ({ is }));
  return adopted({ name, source, steps: [...steps, ...ending] }, adoption);
}
