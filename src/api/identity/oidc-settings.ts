import { textOfFile } from '../../operations/server-address.js';
import { InvalidField } from '../../resources/selectors.js';

export interface OidcSettings {
  readonly issuer: URL;
  readonly clientId: string;
  readonly scopes: readonly string[];
  /** The redirect address that the client is registered with. */
  readonly consoleUrl: string;
  /** Without it, the client is a public one. Both files are read at each use, since they are replaced in place. */
  readonly clientSecretFile?: string | undefined;
  readonly caFile?: string | undefined;
}

export function clientSecretIn(file: string, field: string): string {
  const secret = textOfFile(file, field).trim();
  if (/^[\x20-\x7e]+$/.test(secret)) return secret;
  throw new InvalidField(
    field,
    secret ? 'the file must hold only the secret, as one line of ASCII' : 'the file is empty',
  );
}
