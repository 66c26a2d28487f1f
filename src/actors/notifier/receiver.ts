import { chosen } from '../../domain/notification/filter.js';
import { requestFor } from '../../domain/notification/formats.js';
import type { KubeApi } from '../../kube/api.js';
import { isDnsLabel, isDnsSubdomain } from '../../resources/marks.js';
import { type Notification, NOTIFIER_TYPES, type NotifierSpec, type NotifierType } from '../../resources/notifier.js';
import { InvalidField } from '../../resources/selectors.js';
import { type HttpEndpoint, readHttpEndpoint, UnusableSecret } from '../../sources/http-endpoint.js';
import { type Http, type HttpReply, NoReply } from '../../system/http.js';

const ANSWER_WITHIN_MS = 15_000;
const LONGEST_RETRY_AFTER_MS = 15 * 60_000;
/** These are about the one message, so it must not hold up the next for long. */
const REFUSALS_OF_CONTENT = [400, 413, 422];

/** Where a Notifier's messages go. Its version changes with the type too. */
export interface Receiver extends HttpEndpoint {
  readonly type: NotifierType;
}

/** The message holds no part of the address, and none of the receiver's own words. */
export interface Failure {
  readonly message: string;
  readonly isAboutContent?: boolean;
  readonly retryAfterMs?: number;
}

/** Rejects with `InvalidField` if the Secret cannot be used. */
export async function readReceiver(api: KubeApi, spec: NotifierSpec): Promise<Receiver> {
  const type = chosen(spec.type, NOTIFIER_TYPES, 'spec.type');
  if (!isDnsLabel(spec.secret.namespace) || !isDnsSubdomain(spec.secret.name)) {
    throw new InvalidField('spec.secret', 'it needs the namespace and the name of a Secret');
  }
  const endpoint = await readHttpEndpoint(api, spec.secret).catch((error: unknown) => {
    throw error instanceof UnusableSecret ? new InvalidField('spec.secret', error.message) : error;
  });
  return { ...endpoint, type, version: `${type} ${endpoint.version}` };
}

function retryAfterIn({ headers }: HttpReply): number {
  const [text = ''] = headers['retry-after'] ?? [];
  const ms = /^\d+$/.test(text) ? Number(text) * 1000 : Date.parse(text) - Date.now();
  return Math.min(ms || 0, LONGEST_RETRY_AFTER_MS);
}

/** Slack names the cause with one word, such as `channel_is_archived`. Any other answer might repeat the request. */
function codeIn({ body }: HttpReply, { type, url }: Receiver): string {
  const code = body.toString();
  return type === 'slack' && /^[a-z]{2,15}(_[a-z]{2,15}){1,5}$/.test(code) && !url.href.includes(code)
    ? ` (${code})`
    : '';
}

export interface Outbound {
  readonly http: Http;
  readonly consoleUrl: string | undefined;
}

/** Sends the message once. Nothing comes back if the receiver has taken it. */
export async function post(
  notification: Notification,
  receiver: Receiver,
  { http, consoleUrl }: Outbound,
  signal: AbortSignal,
): Promise<Failure | undefined> {
  const { url, ca } = receiver;
  const request = requestFor(notification, { ...receiver, consoleUrl });
  try {
    const reply = await http({
      method: 'POST',
      url,
      ca,
      ...request,
      withinMs: ANSWER_WITHIN_MS,
      mostBytes: 1024,
      signal,
    });
    const { status } = reply;
    if (status >= 200 && status < 300) return undefined;
    const advice =
      status >= 300 && status < 400 ? ', a redirect, which Troupe does not follow' : codeIn(reply, receiver);
    return {
      message: `The receiver answered with status ${status}${advice}`,
      isAboutContent: REFUSALS_OF_CONTENT.includes(status),
      retryAfterMs: retryAfterIn(reply),
    };
  } catch (error) {
    if (error instanceof NoReply) return { message: `The receiver cannot be reached: ${error.message}` };
    throw error;
  }
}
