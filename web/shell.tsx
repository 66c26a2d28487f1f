import type { RefObject, VNode } from 'preact';
import { useEffect, useErrorBoundary, useRef } from 'preact/hooks';
import type { Viewer } from '../src/api/console/wire.js';
import { type Feed, useFeed } from './data/feed.js';
import { useKeys } from './data/keys.js';
import { goTo, linkTo, type Route, useRoute } from './data/route.js';
import { signOut } from './data/session.js';
import { switchTheme } from './data/theme.js';
import { type Appearance, APPEARANCE, appearanceOf, needingAttention } from './model/appearance.js';
import { sentence } from './model/words.js';
import { FleetPage } from './pages/fleet.js';
import { QueuesPage } from './pages/queues.js';
import { ReplicasPage } from './pages/replicas.js';
import { RolloutsPage } from './pages/rollouts.js';
import { TracesPage } from './pages/traces.js';
import { Icon } from './parts/icon.js';
import { Ago, Badge, Callout } from './parts/indicators.js';
import { Await, Notice } from './parts/notice.js';
import { focusSearch } from './parts/search.js';

const PAGES = ['fleet', 'rollouts', 'replicas', 'traces'];
const ADMINISTRATORS_PAGES = [...PAGES, 'queues'];
const SCROLLING_KEYS = /^(Arrow|Page|Home$|End$)/;

const exists = (page: string): boolean => ADMINISTRATORS_PAGES.includes(page);

interface PageProps {
  readonly route: Route;
  readonly feed: Feed;
  readonly viewer: Viewer;
}

function Page({ route: { page, params }, feed, viewer }: PageProps): VNode {
  const [crash] = useErrorBoundary() as [unknown, unknown];
  if (crash) {
    return (
      <Notice icon="alert" tone="bad" title="This page could not be drawn">
        <p>{crash instanceof Error && crash.message}</p>
        <button onClick={() => location.reload()}>Reload</button>
      </Notice>
    );
  }
  if (!exists(page)) {
    return (
      <Notice icon="search" title="Page not found">
        <p>
          The console has no page <code>#/{page}</code>.
        </p>
        <a href={linkTo('fleet')}>See the fleet</a>
      </Notice>
    );
  }
  if (page === 'replicas') return <ReplicasPage params={params} />;
  if (page === 'traces') return <TracesPage params={params} />;
  if (page === 'queues') return <QueuesPage viewer={viewer} />;
  // Once there is a fleet to show, the banner above reports its failures.
  return (
    <Await loaded={feed.value ? { value: feed.value } : feed} what="the fleet">
      {(fleet) =>
        page === 'rollouts' ? (
          <RolloutsPage fleet={fleet} params={params} />
        ) : (
          <FleetPage fleet={fleet} params={params} />
        )
      }
    </Await>
  );
}

function connectionOf({ isLive, failure }: Feed): Appearance {
  if (isLive) return { ...APPEARANCE.Ready, label: 'Live' };
  if (failure?.status === 403) return { ...APPEARANCE.Offline, tone: 'quiet', label: 'Not live' };
  return failure
    ? { ...APPEARANCE.Offline, tone: 'bad', label: 'Disconnected' }
    : { ...APPEARANCE.Waiting, label: 'Connecting' };
}

function useShortcuts(pages: readonly string[], main: RefObject<HTMLElement | null>): void {
  useKeys(({ key, ctrlKey }) => {
    // The browser scrolls only what has the focus.
    if (SCROLLING_KEYS.test(key) && !main.current?.contains(document.activeElement)) main.current?.focus();
    if (ctrlKey) return false;
    const page = pages[Number(key) - 1];
    if (page) goTo(page);
    else if (key === '/') focusSearch();
    else return false;
    return true;
  });
}

export function Shell({ viewer }: { readonly viewer: Viewer }): VNode {
  const [route, feed, main] = [useRoute(), useFeed(), useRef<HTMLElement>(null)];
  const pages = viewer.isAdministrator ? ADMINISTRATORS_PAGES : PAGES;
  const unhealthy = needingAttention(feed.value?.addons.values() ?? []);
  const place = route.page === 'rollouts' ? route.params.addon : route.params.id;
  useShortcuts(pages, main);
  // What had the focus is gone with the page, and a screen reader should start on the new one.
  useEffect(() => {
    document.title = `${exists(route.page) ? sentence(route.page) : 'Page not found'} · Troupe`;
    main.current?.scrollTo(0, 0);
    if (!main.current?.contains(document.activeElement)) main.current?.focus();
  }, [route.page, place]);

  return (
    <div class="shell">
      <header>
        <a class="row brand" href={linkTo('fleet')}>
          <img src="icon.svg" alt="" width={22} height={22} />
          Troupe
        </a>
        <nav aria-label="Pages">
          {pages.map((page) => (
            <a key={page} href={linkTo(page)} aria-current={page === route.page ? 'page' : undefined}>
              {sentence(page)}
              {page === 'rollouts' && unhealthy[0] && (
                <span class="badge" data-tone={appearanceOf(unhealthy[0]).tone} title="Add-ons that need attention">
                  {unhealthy.length}
                </span>
              )}
            </a>
          ))}
        </nav>
        <div class="row push">
          <Badge appearance={connectionOf(feed)} />
          <span class="clip muted user" title={viewer.user}>
            {viewer.user}
          </span>
          <button class="bare" aria-label="Switch between light and dark" title="Light or dark" onClick={switchTheme}>
            <Icon name="theme" />
          </button>
          <button class="bare" aria-label="Sign out" title="Sign out" onClick={signOut}>
            <Icon name="leave" />
          </button>
        </div>
      </header>
      {feed.value && feed.failure && (
        <Callout tone="bad" icon="offline" role="alert">
          <p>
            <strong>You are looking at the fleet as it was {feed.liveAt && <Ago time={feed.liveAt} />}.</strong>{' '}
            {sentence(feed.failure.message)}. Trying again.
          </p>
        </Callout>
      )}
      <main ref={main} tabIndex={-1}>
        <Page key={route.page} route={route} feed={feed} viewer={viewer} />
      </main>
    </div>
  );
}
