import { createHmac } from 'node:crypto';
import { shortened } from '../../resources/conditions.js';
import type { Notification, NotifierType, Section } from '../../resources/notifier.js';

// Users' text goes only where the receiver reads no markup, and a command holds nothing but names.

const CONTROLLER = 'troupe';
const INFORMATIVE = ['Completed', 'AwaitingApproval', 'DataKept', 'Test'];
const SLACK_TEXT_LIMIT = 3000;
const SLACK_ESCAPES: Readonly<Record<string, string>> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };
/** It is invisible, and keeps the characters around it from being read together. */
const WORD_JOINER = '\u2060';
const LINK_TEXT = 'Open the console';

const isError = ({ reason }: Notification): boolean => !INFORMATIVE.includes(reason);
const present = <T>(...items: readonly (T | '' | undefined)[]): T[] => items.filter((item): item is T => Boolean(item));
const linesOf = ({ text, clusters }: Section): string[] => present(text, clusters && `Clusters: ${clusters}`);

function plainTextOf({ title, sections }: Notification, link: string | undefined): string {
  const lines = sections.flatMap((each) => present(...linesOf(each), each.command && `Next: ${each.command}`));
  return present(title, ...lines, link).join('\n');
}

/** An event as Flux's `generic` providers send it. */
function webhookBody(notification: Notification, link: string | undefined): object {
  const { id, at, reason, involvedObject, title, sections, metadata } = notification;
  const { clusters, command } = (sections.length === 1 && sections[0]) || {};
  return {
    involvedObject,
    severity: isError(notification) ? 'error' : 'info',
    timestamp: at,
    message: plainTextOf(notification, link),
    reason,
    metadata: { ...metadata, id, summary: title, clusters, command, link },
    reportingController: CONTROLLER,
  };
}

/** Slack needs `<!channel>` for a mention. Other programs that take its format also go by a bare `@channel`. */
const forSlack = (text: string): string =>
  text.replace(/[&<>]/g, (sign) => SLACK_ESCAPES[sign] ?? '').replace(/(?<!\w)@(?=\w)/g, `@${WORD_JOINER}`);

function slackBody(notification: Notification, link: string | undefined): object {
  const section = (text: object): object => ({ type: 'section', text });
  const markup = (text: string): object => section({ type: 'mrkdwn', text, verbatim: true });
  const plain = (text: string): object =>
    section({ type: 'plain_text', text: shortened(forSlack(text), SLACK_TEXT_LIMIT), emoji: false });
  const blocks = present(
    { type: 'header', text: { type: 'plain_text', text: shortened(forSlack(notification.title), 150), emoji: false } },
    ...notification.sections.flatMap((each) =>
      present(...linesOf(each).map(plain), each.command && markup(`Next: \`${each.command}\``)),
    ),
    link && markup(`<${forSlack(link)}|${LINK_TEXT}>`),
  );
  const text = forSlack(plainTextOf(notification, link));
  return { text, mrkdwn: false, unfurl_links: false, unfurl_media: false, blocks };
}

/** An Adaptive Card, as a workflow takes it. A `TextBlock` would read Markdown. A `TextRun` reads only `{{DATE(…)}}`. */
function teamsBody(notification: Notification, link: string | undefined): object {
  const line = (text: string, style?: object): object => ({
    type: 'RichTextBlock',
    inlines: [{ type: 'TextRun', text: text.replace(/\{(?=\{)/g, `{${WORD_JOINER}`), ...style }],
  });
  const body = [
    line(notification.title, {
      size: 'medium',
      weight: 'bolder',
      color: isError(notification) ? 'attention' : 'default',
    }),
    ...notification.sections.flatMap((each) =>
      present(
        ...linesOf(each).map((text) => line(text)),
        each.command && line(`Next: ${each.command}`, { fontType: 'monospace' }),
      ),
    ),
  ];
  const content = {
    $schema: 'http://adaptivecards.io/schemas/adaptive-card.json',
    type: 'AdaptiveCard',
    version: '1.4',
    msteams: { width: 'Full' },
    body,
    actions: present(link && { type: 'Action.OpenUrl', title: LINK_TEXT, url: link }),
  };
  return { type: 'message', attachments: [{ contentType: 'application/vnd.microsoft.card.adaptive', content }] };
}

const BODIES = { webhook: webhookBody, slack: slackBody, msteams: teamsBody };

interface Format {
  readonly type: NotifierType;
  readonly token: string | undefined;
  /** With its last slash. */
  readonly consoleUrl: string | undefined;
}

export function requestFor(
  notification: Notification,
  { type, token, consoleUrl }: Format,
): { readonly body: string; readonly headers: Record<string, string> } {
  const body = JSON.stringify(BODIES[type](notification, consoleUrl && `${consoleUrl}#/${notification.page}`));
  const headers = { 'content-type': 'application/json' };
  if (type !== 'webhook') return { body, headers };
  const signature = token && { 'x-signature': `sha256=${createHmac('sha256', token).update(body).digest('hex')}` };
  return { body, headers: { ...headers, 'gotk-component': CONTROLLER, ...signature } };
}
