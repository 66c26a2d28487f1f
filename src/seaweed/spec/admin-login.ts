import { type Input, secretInput } from './inputs.js';
import type { ValidSeaweed } from './schema.js';

/** The admin's Secret, with a problem if it is known to hold no password. */
export function credentialsInput(seaweed: ValidSeaweed, name: string): Input {
  const input = secretInput(seaweed, { name });
  const data = seaweed.inputs?.secrets.get(name);
  const password = Buffer.from(data?.adminPassword ?? '', 'base64').toString();
  const isBlank = data !== undefined && /^\uFEFF?[\r\n]*$/.test(password);
  return isBlank ? { problem: `the Secret ${name} has no adminPassword` } : input;
}
