import type { ComponentChildren, VNode } from 'preact';
import type { Failure, Loaded } from '../data/api.js';
import type { Tone } from '../model/appearance.js';
import { sentence } from '../model/words.js';
import { Icon, type IconName } from './icon.js';
import { Callout } from './indicators.js';

interface NoticeProps {
  readonly icon: IconName;
  readonly tone?: Tone;
  readonly title: string;
  readonly children?: ComponentChildren;
}

/** Shown where there is nothing to show, and says why. */
export function Notice({ icon, tone = 'quiet', title, children }: NoticeProps): VNode {
  return (
    <div class="notice" data-tone={tone} role={tone === 'bad' ? 'alert' : 'status'} aria-busy={icon === 'turning'}>
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

function Failed({ failure: { status, message }, what }: { readonly failure: Failure; readonly what: string }): VNode {
  const cause = <p>{message}</p>;
  if (status === 403) {
    return (
      <Notice icon="lock" tone="warn" title={`You may not see ${what}`}>
        {cause}
        <p>The hub’s RBAC decides this. The page opens by itself once the right is granted.</p>
      </Notice>
    );
  }
  return (
    <Notice
      icon={status === 404 ? 'search' : 'alert'}
      tone={status === 404 ? 'quiet' : 'bad'}
      title={`Cannot load ${what}`}
    >
      {cause}
      {status !== 404 && <p>Trying again every few seconds.</p>}
    </Notice>
  );
}

interface AwaitProps<T> {
  readonly loaded: Loaded<T>;
  /** Such as "the fleet". */
  readonly what: string;
  readonly children: (value: T) => ComponentChildren;
}

/** The loading, forbidden, failed and out-of-date states of anything that is loaded. */
export function Await<T>({ loaded: { value, failure }, what, children }: AwaitProps<T>): VNode {
  if (value === undefined) {
    return failure ? <Failed failure={failure} what={what} /> : <Notice icon="turning" title={`Loading ${what}`} />;
  }
  return (
    <>
      {failure && (
        <Callout tone="warn" icon="alert" role="status">
          <p>This may be out of date. {sentence(failure.message)}.</p>
        </Callout>
      )}
      {children(value)}
    </>
  );
}
