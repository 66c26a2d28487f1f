// Runs in Bull Board's page before Bull Board does, to give it its address and the console's token, and to report its failures.
import { LISTING_FAILED, LISTING_PATH } from './data/board.js';
import { storedToken } from './data/token.js';

if (window === top) location.replace('../#/queues');

const base = document.createElement('base');
base.setAttribute('href', location.pathname);
document.head.append(base);

window.XMLHttpRequest = class extends XMLHttpRequest {
  override send(body?: XMLHttpRequestBodyInit | null): void {
    this.setRequestHeader('authorization', `Bearer ${storedToken() ?? ''}`);
    const report = (): void => void parent.dispatchEvent(new Event(LISTING_FAILED));
    this.addEventListener('error', report);
    this.addEventListener('load', () => {
      if (this.status >= 400 && new URL(this.responseURL).pathname.endsWith(`/${LISTING_PATH}`)) report();
    });
    super.send(body);
  }
};
