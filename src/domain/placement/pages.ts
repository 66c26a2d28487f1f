import { GROUP_INDEX_LABEL, GROUP_NAME_LABEL, type Placement, PLACEMENT_LABEL } from '../../resources/ocm/placement.js';
import type { Labels } from '../../resources/selectors.js';
import { chunked, type Group } from './schedule.js';

const PAGE_SIZE = 100;

/** The desired content of one PlacementDecision. */
export interface Page {
  readonly name: string;
  readonly labels: Labels;
  readonly clusters: Group['clusters'];
}

type GroupStatuses = NonNullable<NonNullable<Placement['status']>['decisionGroups']>;

export function paginate(placement: string, groups: readonly Group[]): { pages: Page[]; statuses: GroupStatuses } {
  const pages: Page[] = [];
  const statuses = groups.map(({ name, clusters }, index) => {
    const labels = { [PLACEMENT_LABEL]: placement, [GROUP_INDEX_LABEL]: String(index), [GROUP_NAME_LABEL]: name };
    const parts = clusters.length > 0 ? chunked(clusters, PAGE_SIZE) : [[]];
    const own = parts.map((part, i) => ({
      name: `${placement}-decision-${pages.length + i + 1}`,
      labels,
      clusters: part,
    }));
    pages.push(...own);
    return {
      decisionGroupIndex: index,
      decisionGroupName: name,
      clusterCount: clusters.length,
      decisions: own.map((page) => page.name),
    };
  });
  return { pages, statuses };
}

/**
 * Orders the writes so that a cluster which stays selected is in some decision at every moment. Where pages swap
 * clusters, one of them is first written with both its old and its new ones. Obsolete pages go after all of these.
 */
export function safeOrder(live: ReadonlyMap<string, readonly string[]>, pages: readonly Page[]): Page[] {
  const pageOf = new Map(pages.flatMap((page) => page.clusters.map(({ name }) => [name, page] as const)));
  const steps: Page[] = [];
  const states = new Map<Page, 'visiting' | 'widened' | 'written'>();

  const write = (page: Page): void => {
    const before = live.get(page.name) ?? [];
    if (states.get(page) === 'visiting') {
      const leaving = before.filter((name) => pageOf.has(name) && pageOf.get(name) !== page);
      steps.push({ ...page, clusters: [...page.clusters, ...leaving.map((name) => ({ name }))] });
      states.set(page, 'widened');
    }
    if (states.has(page)) return;
    states.set(page, 'visiting');
    for (const name of before) {
      const destination = pageOf.get(name);
      if (destination && destination !== page) write(destination);
    }
    steps.push(page);
    states.set(page, 'written');
  };
  // Last page first: when clusters shift towards the end, as they do on an insertion, that keeps the recursion shallow.
  pages.toReversed().forEach(write);
  return steps;
}
