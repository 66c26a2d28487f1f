import { generateKeyPairSync, sign, X509Certificate } from 'node:crypto';

/** One DER value. Node can read certificates but not make them, and openssl may not be installed. */
function der(tag, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const size = body.length;
  const length = size < 128 ? [size] : size < 256 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.from([tag, ...length]), body]);
}

const sequence = (...parts) => der(0x30, ...parts);
const identifier = (hex) => der(0x06, Buffer.from(hex, 'hex'));
const [ECDSA_SHA256, COMMON_NAME, ALTERNATIVE_NAME] = ['2a8648ce3d040302', '550403', '551d11'].map(identifier);

/** A self-signed certificate for 127.0.0.1, and its key, as PEM. */
export function loopbackCertificate() {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const name = sequence(der(0x31, sequence(COMMON_NAME, der(0x0c, 'loopback'))));
  const [version, serial] = [der(0xa0, der(0x02, [2])), der(0x02, [1])];
  const validity = sequence(der(0x17, '200101000000Z'), der(0x18, '99991231235959Z'));
  const address = sequence(ALTERNATIVE_NAME, der(0x04, sequence(der(0x87, [127, 0, 0, 1]))));
  const key = publicKey.export({ type: 'spki', format: 'der' });
  const algorithm = sequence(ECDSA_SHA256);
  const body = sequence(version, serial, algorithm, name, validity, name, key, der(0xa3, sequence(address)));
  const signed = sequence(body, algorithm, der(0x03, [0], sign('sha256', body, privateKey)));
  return { cert: new X509Certificate(signed).toString(), key: privateKey.export({ type: 'pkcs8', format: 'pem' }) };
}
