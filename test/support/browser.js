import { chromium } from 'playwright-core';
import { locateChromium } from './chromium.js';

/** Chromium would otherwise call its makers. */
const QUIET = ['--disable-quic', '--disable-background-networking', '--disable-component-update', '--disable-sync'];

export function launchBrowser() {
  const executablePath = locateChromium(console.log);
  const loopbackOnly = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1';
  return chromium.launch({ executablePath, args: ['--disable-gpu', ...QUIET, loopbackOnly] });
}

/** A page in a profile of its own. `complaints` gathers crashes, breaches of its policy and requests to other hosts. */
export async function openPage(browser, url, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1360, height: 800 }, ...options });
  context.setDefaultTimeout(45_000);
  const page = await context.newPage();
  const complaints = [];
  page.on('pageerror', ({ message }) => complaints.push(message));
  page.on('console', (line) => /Content Security Policy|Trusted/.test(line.text()) && complaints.push(line.text()));
  page.on('request', (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) complaints.push(request.url());
  });
  await page.goto(url);
  return { page, complaints };
}
