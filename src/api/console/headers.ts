const OWN_FILES_ONLY = ["default-src 'none'", "script-src 'self'", "connect-src 'self'", "form-action 'none'"];

const headersWith = (...policy: string[]): Record<string, string> => ({
  'content-security-policy': [...OWN_FILES_ONLY, ...policy].join('; '),
  'cross-origin-opener-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
});

/** With Trusted Types required and no policy allowed, the browser refuses to turn any string into markup. */
export const CONSOLE_HEADERS = headersWith(
  "style-src 'self'",
  "img-src 'self'",
  "frame-src 'self'",
  "base-uri 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
);

/** Its components bring styles of their own. */
export const BULL_BOARD_HEADERS = headersWith(
  "style-src 'self' 'unsafe-inline'",
  "img-src 'self' data:",
  "base-uri 'self'",
  "frame-ancestors 'self'",
);
