import { isCertificateError, messageOf } from '../../system/errors.js';

/** The same for the same cause. Node's own messages name an address, and a host may have a new one at each try. */
export function causeOf(error: unknown): string {
  if (error instanceof AggregateError) return causeOf(error.errors[0]);
  const { code = '' } = error as NodeJS.ErrnoException;
  if (isCertificateError(error)) return `its certificate is not trusted (${code})`;
  if (/^(EPROTO|ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG))$/.test(code)) return 'it does not speak TLS';
  return code || messageOf(error).replace(/(connect E[A-Z]+) .*/, '$1');
}
