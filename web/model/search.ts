import type { ClusterRow } from '../../src/api/console/wire.js';
import { meets, partsOf, type Requirement, REQUIREMENT_FORMS, requirementOf } from '../../src/domain/selector.js';
import { isLabelKey, isLabelValue, labelOf } from '../../src/resources/labels.js';
import { type Fleet, inOrder } from './fleet.js';

/** What a lone word can stand for. No name and no selector has a colon, so `cluster:web` can say which. */
const MEANINGS = ['cluster', 'addon', 'label'] as const;
export type Meaning = (typeof MEANINGS)[number];

export type Term =
  | { readonly is: 'cluster' | 'addon'; readonly word: string }
  | { readonly is: 'label'; readonly requirement: Requirement };

/** A word that was taken in one way, and the searches that would take it in the others. */
export interface Ambiguity {
  readonly word: string;
  readonly taken: Meaning;
  readonly others: readonly { readonly meaning: Meaning; readonly search: string }[];
}

export type Query =
  | { readonly is: 'valid'; readonly terms: readonly Term[]; readonly ambiguities: readonly Ambiguity[] }
  | { readonly is: 'invalid'; readonly why: string };

export const searchFor = (meaning: Meaning, word: string): string => `${meaning}:${word}`;

/** Spaces end a term, except where a selector allows them: around an operator or a comma, and in parentheses. */
const TERM = /(?:\([^)]*\)?|\s*(?:[,=<>]|!=)\s*|!\s*|\s+(?:not\s*)?in(?![^\s(])\s*|\s+(?=\()|\S)+/g;
const WORD = /^[\w./-]+$/;
const MOST_VALUES_NAMED = 10;

class InvalidSearch extends Error {}

function labelTermOf(part: string): Term {
  const text = part.trim();
  if (!text) throw new InvalidSearch('A comma needs a requirement on each side, as in env=prod,tier=web.');
  const requirement = requirementOf(text);
  if (!requirement) {
    if (/\([^)]*$/.test(text)) throw new InvalidSearch(`“${text}” needs a closing parenthesis.`);
    throw new InvalidSearch(`“${text}” is not of the form ${REQUIREMENT_FORMS}.`);
  }
  const rule = 'It can have up to 63 letters, digits, “-”, “_” and “.”, and begins and ends with a letter or digit.';
  if (!isLabelKey(requirement.key)) {
    throw new InvalidSearch(
      requirement.operator === 'exists'
        ? `“${text}” is neither a name nor a label’s key.`
        : `“${requirement.key}” is not a label’s key. ${rule}`,
    );
  }
  const invalid = requirement.values.find((value) => !isLabelValue(value));
  if (invalid !== undefined) throw new InvalidSearch(`“${invalid}” is not a label’s value. ${rule}`);
  return { is: 'label', requirement };
}

function termsOf(meaning: Meaning, text: string): Term[] {
  if (meaning === 'label') return partsOf(text).map(labelTermOf);
  if (!WORD.test(text)) throw new InvalidSearch(`“${meaning}:” needs one name after it, and then a space.`);
  return [{ is: meaning, word: text.toLowerCase() }];
}

/** Those that would find something, the likeliest first: whole names and keys come before a part of a name. */
function meaningsOf(word: string, fleet: Fleet): Meaning[] {
  const [name, clusters] = [word.toLowerCase(), [...fleet.clusters.values()]];
  const found: readonly (Meaning | false)[] = [
    fleet.clusters.has(name) && 'cluster',
    fleet.addons.has(name) && 'addon',
    clusters.some(({ labels }) => labelOf(labels, word) !== undefined) && 'label',
    clusters.some((cluster) => cluster.name.includes(name)) && 'cluster',
  ];
  return [...new Set(found.filter((meaning) => meaning !== false))];
}

/** Reads what was typed into the fleet's search: selectors as `kubectl -l` takes them, and words. */
export function queryOf(search: string, fleet: Fleet): Query {
  const texts: readonly string[] = search.trim().replace(/\s+/g, ' ').match(TERM) ?? [];
  const ambiguities: Ambiguity[] = [];
  const read = (text: string, index: number): Term[] => {
    const stated = MEANINGS.find((meaning) => text.toLowerCase().startsWith(`${meaning}:`));
    if (stated) return termsOf(stated, text.slice(stated.length + 1));
    if (!WORD.test(text)) return termsOf('label', text);
    const [taken = text.includes('/') ? 'label' : 'cluster', ...rest] = meaningsOf(text, fleet);
    const others = rest.map((meaning) => ({ meaning, search: texts.with(index, searchFor(meaning, text)).join(' ') }));
    if (others.length > 0) ambiguities.push({ word: text, taken, others });
    return termsOf(taken, text);
  };
  try {
    return { is: 'valid', terms: texts.flatMap(read), ambiguities };
  } catch (error) {
    if (error instanceof InvalidSearch) return { is: 'invalid', why: error.message };
    throw error;
  }
}

/** An add-on's name picks a column, so it lets every cluster pass, provided that there is such an add-on. */
export function passes({ name, labels }: ClusterRow, term: Term, fleet: Fleet): boolean {
  if (term.is === 'label') return meets(labels, term.requirement);
  return term.is === 'cluster' ? name.includes(term.word) : fleet.addons.has(term.word);
}

/** Why the terms find no cluster. */
export function whyNoneOf(terms: readonly Term[], fleet: Fleet): string {
  const clusters = [...fleet.clusters.values()];
  const term = terms.find((each) => !clusters.some((cluster) => passes(cluster, each, fleet)));
  if (!term) return 'Each part of the search finds clusters, but no cluster meets them all.';
  if (term.is !== 'label') {
    return term.is === 'addon' ? `There is no add-on “${term.word}”.` : `No cluster has “${term.word}” in its name.`;
  }
  const { key, operator } = term.requirement;
  if (operator === '!') return `Every cluster has the label “${key}”.`;
  const values = [...new Set(clusters.flatMap(({ labels }) => labelOf(labels, key) ?? []))].sort(inOrder);
  if (values.length === 0) return `No cluster has the label “${key}”.`;
  const named = values.slice(0, MOST_VALUES_NAMED).map((value) => `“${value}”`);
  const more = values.length > named.length ? `, and ${values.length - named.length} more` : '';
  return `The values of “${key}” in this fleet are ${named.join(', ')}${more}.`;
}
