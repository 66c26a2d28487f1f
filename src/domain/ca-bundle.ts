/** Whether a `caBundle` holds a certificate. Anything else, such as `Cg==`, is there for a controller or a hook to fill in. */
export const isRealCaBundle = (value: unknown): boolean =>
  typeof value === 'string' && Buffer.from(value, 'base64').includes('CERTIFICATE');
