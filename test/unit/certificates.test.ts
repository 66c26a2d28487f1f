import 'reflect-metadata';
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import { describe, expect, test } from 'vitest';
import { nextRenewalOf } from '../../src/sources/helm/certificates.js';
import { blocksIn, pemOf } from '../../src/sources/helm/pem.js';
import { Renewal } from '../../src/sources/helm/renewal.js';
import * as o from '../support/objects.js';
import { ECDSA } from '../support/pki.js';

const DAY_MS = 86_400_000;

/** Valid for `days` from `age` days ago. Without an issuer it is self-signed. */
async function issued(name, { issuer, isCa = false, age = 0, days = 30 } = {}) {
  const keys = await webcrypto.subtle.generateKey(ECDSA, true, ['sign', 'verify']);
  const signer = issuer ?? { keys, name };
  const start = Date.now() - age * DAY_MS;
  const certificate = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: `CN=${signer.name}`,
    notBefore: new Date(start),
    notAfter: new Date(start + days * DAY_MS),
    publicKey: keys.publicKey,
    signingKey: signer.keys.privateKey,
    signingAlgorithm: ECDSA,
    extensions: [
      new x509.BasicConstraintsExtension(isCa),
      await x509.SubjectKeyIdentifierExtension.create(keys.publicKey),
      await x509.AuthorityKeyIdentifierExtension.create(signer.keys.publicKey),
    ],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
  return { name, keys, key, pem: `${certificate.toString('pem')}\n` };
}

const objectsOf = (data) => [{ source: 'app/templates/tls.yaml', manifest: o.configMap('app/tls', data) }];

/** `template` plays a chart. It is given the age of what it is to generate. */
async function renewed(template, { age = 25, inputs, running } = {}) {
  const [objects, second] = [objectsOf(await template(0)), objectsOf(await template(0))];
  const render = running ?? { objects: objectsOf(await template(age)) };
  const after = (await Renewal.of(render.objects, { first: { objects, second }, inputs }, [render])).appliedTo(render);
  return { render: after, before: render.objects[0].manifest.data, after: after.objects[0].manifest.data };
}

const all = (text) => blocksIn(text).map((block) => new X509Certificate(pemOf(block)));
const trusts = (bundle, pem) => all(bundle).some((ca) => all(pem)[0].verify(ca.publicKey));

async function signed(age, { caName = 'ca', caDays = 30, days = 30 } = {}) {
  const ca = await issued(caName, { isCa: true, age, days: caDays });
  const own = await issued('app', { issuer: ca, age, days });
  return { ca, data: { 'ca.crt': ca.pem, 'tls.crt': own.pem, 'tls.key': own.key } };
}

describe('a generated certificate', () => {
  const plain = async (age) => (await signed(age)).data;

  test('stays until a third of its life is left', async () => {
    const { before, after, render } = await renewed(plain, { age: 19 });
    expect([after, Math.round((nextRenewalOf(render) - Date.now()) / DAY_MS)]).toEqual([before, 1]);
  });

  test('is replaced in every copy, however that is written', async () => {
    const copiesOf = (pem) => ({
      json: JSON.stringify({ pem }),
      indented: `pem: |\n  ${pem.trim().replaceAll('\n', '\n  ')}\nother: 1`,
      kubeconfig: btoa(`data: ${btoa(pem)}\n`),
    });
    const { before, after } = await renewed(async (age) => {
      const data = await plain(age);
      return { ...data, ...copiesOf(data['tls.crt']) };
    });
    expect(after['tls.crt']).not.toBe(before['tls.crt']);
    expect(after).toMatchObject({ ...copiesOf(after['tls.crt']), 'tls.key': before['tls.key'] });
  });

  test('leaves its CA alone if the chart has kept the key of that', async () => {
    const { before, after } = await renewed(async (age) => {
      const { ca, data } = await signed(age, { caDays: 300 });
      return { ...data, 'ca.key': ca.key };
    });
    expect(after['tls.crt']).not.toBe(before['tls.crt']);
    expect([after['ca.crt'], trusts(after['ca.crt'], after['tls.crt'])]).toEqual([before['ca.crt'], true]);
  });

  test('is issued again when its CA is due first', async () => {
    const { before, after } = await renewed(async (age) => (await signed(age, { days: 300 })).data);
    const [newCa] = all(after['ca.crt']);
    expect([all(after['tls.crt'])[0].verify(newCa.publicKey), trusts(after['ca.crt'], before['tls.crt'])]).toEqual([
      true,
      true,
    ]);
  });

  test("is signed by a CA that the user has supplied, which stays, and is not renewed without that CA's key", async () => {
    const ca = await issued('company', { isCa: true, age: 25 });
    const template = async (age) => ({ 'ca.crt': ca.pem, 'tls.crt': (await issued('app', { issuer: ca, age })).pem });
    const { before, after } = await renewed(template, { inputs: { ca: { key: btoa(ca.key) } } });
    expect(after['tls.crt']).not.toBe(before['tls.crt']);
    expect([after['ca.crt'], trusts(ca.pem, after['tls.crt'])]).toEqual([ca.pem, true]);
    const keyless = await renewed(template);
    expect([keyless.after, nextRenewalOf(keyless.render) > Date.now()]).toEqual([keyless.before, true]);
  });

  test('that is self-signed stays trusted beside its successor', async () => {
    const { before, after } = await renewed(async (age) => {
      const { pem, key } = await issued('app', { age });
      return { caBundle: pem, 'tls.crt': pem, 'tls.key': key };
    });
    expect([after.caBundle, all(after['tls.crt']).length]).toEqual([after['tls.crt'] + before['tls.crt'], 1]);
  });

  test('that an upgrade adds is signed by the CA that the release has', async () => {
    const [old, added] = [await plain(1), await plain(0)];
    const { after } = await renewed(plain, { running: { objects: objectsOf({ ...added, 'ca.crt': old['ca.crt'] }) } });
    expect([trusts(after['ca.crt'], after['tls.crt']), trusts(after['ca.crt'], old['tls.crt'])]).toEqual([true, true]);
  });

  test('is not one with another issuer, nor one that came after the render was judged', async () => {
    const foreign = { objects: objectsOf((await signed(25, { caName: 'other' })).data) };
    const rotated = { objects: objectsOf(await plain(25)), certificates: { current: [], former: [] } };
    for (const running of [foreign, rotated]) {
      const { before, after, render } = await renewed(plain, { running });
      expect([after, nextRenewalOf(render)]).toEqual([before, undefined]);
    }
  });

  test('that the chart makes for no days is left, and replaced once the chart asks for some', async () => {
    const expired = await renewed(async (age) => (await signed(age, { days: 0, caDays: 0 })).data);
    expect([expired.after, nextRenewalOf(expired.render)]).toEqual([expired.before, undefined]);
    const { after } = await renewed(plain, { running: expired.render });
    expect(Date.parse(all(after['tls.crt'])[0].validTo)).toBeGreaterThan(Date.now() + 29 * DAY_MS);
  });
});
