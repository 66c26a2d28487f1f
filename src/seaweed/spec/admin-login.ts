import { digestOf } from '../../index.js';
import { type Input, secretInput } from './inputs.js';
import type { ValidSeaweed } from './schema.js';

/** The admin's Secret, with a problem if it is known to hold no password. */
export function credentialsInput(seaweed: ValidSeaweed, name: string): Input {
  const data = seaweed.inputs?.secrets.get(name);
  if (!data) return secretInput(seaweed, { name });
  const password = Buffer.from(data.adminPassword ?? '', 'base64').toString();
  if (/^\uFEFF?[\r\n]*$/.test(password)) return { problem: `the Secret ${name} has no adminPassword` };
  // Whoever can read pods sees the digest. Without the UID as a salt, they could test guesses of the password against it.
  return { digest: digestOf([seaweed.inputs?.uids?.get(name), data]) };
}
