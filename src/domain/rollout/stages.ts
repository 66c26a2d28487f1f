import { examples } from '../../resources/examples.js';
import { STAGES } from '../../resources/marks.js';
import { annotationOf, keyOf, refOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { InvalidField } from '../../resources/selectors.js';
import { placementsOf } from '../addon/spec.js';

/** A Placement that a revision reaches only after the ones before it. */
export interface Stage {
  /** `NAMESPACE/NAME`. */
  readonly placement: string;
  readonly needsApproval: boolean;
}

export const hasStages = (addon: Addon): boolean => annotationOf(addon, STAGES) !== undefined;

const keysOf = (addon: Addon): string[] => [...new Set(placementsOf(addon).map(keyOf))];

/** What people call a Placement of the add-on: its name, with the namespace only if another has that name too. */
export function placementNameIn(addon: Addon, placement: string): string {
  const { name } = refOf(placement);
  return keysOf(addon).some((key) => key !== placement && refOf(key).name === name) ? placement : name;
}

export const isNameOf = (placement: string, written: string): boolean =>
  placement === written || refOf(placement).name === written;

/** The add-on's Placement that `NAME` or `NAMESPACE/NAME` stands for. Throws `InvalidField` for `field` unless there is one. */
export function placementNamedIn(addon: Addon, written: string, field: string): string {
  const keys = keysOf(addon);
  const [match, other] = keys.filter((key) => isNameOf(key, written));
  if (match !== undefined && other === undefined) return match;
  const quoted = JSON.stringify(written.slice(0, 100));
  if (other) throw new InvalidField(field, `${quoted} could be ${match ?? ''} or ${other}: add the namespace`);
  const names = keys.map((key) => placementNameIn(addon, key));
  const choice = keys.length > 0 ? `It has ${examples(names)}` : 'It follows no Placements';
  throw new InvalidField(field, `${quoted} is not a Placement of the add-on. ${choice}`);
}

/** The entries of an annotation that is a list, whether they are on one line or on several. */
export const entriesIn = (text = ''): string[] =>
  text
    .split(/[,\n]/)
    .map((entry) => entry.trim())
    .filter(Boolean);

const FIELD = `annotation ${STAGES}`;
/** Each has its configs recorded in an annotation, and all of an object's annotations share 256 KiB. */
const MOST_STAGES = 50;

function stageFrom(addon: Addon, entry: string): Stage {
  const [name = '', ...options] = entry.split(':').map((part) => part.trim());
  if (options.length > 0 && options.join(':') !== 'approve') {
    throw new InvalidField(FIELD, `${JSON.stringify(entry.slice(0, 100))} is neither NAME nor NAME:approve`);
  }
  return { placement: placementNamedIn(addon, name, FIELD), needsApproval: options.length > 0 };
}

/** In order, or none. Throws `InvalidField` unless each Placement is there once: one left out would get every revision first. */
export function stagesOf(addon: Addon): Stage[] {
  const text = annotationOf(addon, STAGES);
  if (text === undefined) return [];
  const [entries, stages] = [entriesIn(text), new Array<Stage>()];
  if (entries.length > MOST_STAGES) {
    throw new InvalidField(FIELD, `there are ${entries.length} stages, and the limit is ${MOST_STAGES}`);
  }
  for (const entry of entries) {
    const stage = stageFrom(addon, entry);
    if (stages.some(({ placement }) => placement === stage.placement)) {
      throw new InvalidField(FIELD, `${placementNameIn(addon, stage.placement)} is there twice`);
    }
    stages.push(stage);
  }
  if (stages.length === 0) throw new InvalidField(FIELD, 'it names no stage');
  const lacking = keysOf(addon).filter((key) => !stages.some(({ placement }) => placement === key));
  if (lacking.length === 0) return stages;
  const names = examples(lacking.map((key) => placementNameIn(addon, key)));
  throw new InvalidField(FIELD, `it must name every Placement of the add-on, and lacks ${names}`);
}
