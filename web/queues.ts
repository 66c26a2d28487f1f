// Runs in Bull Board's page before Bull Board does, to give it its address and the console's token.
import { storedToken } from './data/token.js';

if (window === top) location.replace('../#/queues');

const base = document.createElement('base');
base.setAttribute('href', location.pathname);
document.head.append(base);

window.XMLHttpRequest = class extends XMLHttpRequest {
  override send(body?: XMLHttpRequestBodyInit | null): void {
    this.setRequestHeader('authorization', `Bearer ${storedToken.get() ?? ''}`);
    super.send(body);
  }
};
