import { createReadStream } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import path from 'node:path';
import { type Document as YamlDocument, LineCounter, parseAllDocuments, type Tags } from 'yaml';
import { z } from 'zod';
import { decode } from '../../adapters/kubernetes/kubeconfig-text.js';
import type { Document } from '../../operations/overlay.js';
import { pastedFault } from '../../resources/pasted.js';
import { MIB, type SizeLimits, SizeMeter, TOO_DEEP, tooLarge } from '../../resources/size.js';
import { messageOf } from '../../system/errors.js';

const FILE_LIMITS: SizeLimits = { bytes: 32 * MIB, values: 4_000_000 };

const list = z.object({ kind: z.string().endsWith('List'), items: z.array(z.unknown()).nullable() });

/** kubectl reads YAML 1.1, where `no` is false and `0644` is octal, but it leaves dates and `1:30` as text. */
const asKubectl = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !(tag.tag.endsWith(':timestamp') || tag.format === 'TIME'));

/** One JSON value, or several in a row as `jq` prints them. No JSON string holds a line break. */
function jsonIn(text: string): unknown[] | undefined {
  try {
    return JSON.parse(`[${text.replace(/\}[ \t]*\n\s*\{/g, '},{')}]`) as unknown[];
  } catch {
    return undefined;
  }
}

function yamlIn(text: string, name: string): Document[] {
  const lineCounter = new LineCounter();
  const options = {
    version: '1.1',
    customTags: asKubectl,
    lineCounter,
    logLevel: 'silent',
    prettyErrors: false,
  } as const;
  const placeOf = (offset: number): string => `${name}:${lineCounter.linePos(offset).line}`;
  let documents: YamlDocument.Parsed[];
  try {
    documents = parseAllDocuments(text, options);
  } catch (error) {
    // The parser reports every other fault in the document that has it.
    throw error instanceof RangeError ? new Error(`${name}: it is ${TOO_DEEP}`, { cause: error }) : error;
  }
  return documents.map((document) => {
    const [error] = document.errors;
    if (error?.code === 'RESOURCE_EXHAUSTION') throw new Error(`${placeOf(error.pos[0])}: it is ${TOO_DEEP}`);
    // The parser's own message may quote a Secret.
    if (error) {
      const line = text.split('\n')[lineCounter.linePos(error.pos[0]).line - 1] ?? '';
      const fault = pastedFault(line) ?? error.code.toLowerCase().replaceAll('_', ' ');
      throw new Error(`${placeOf(error.pos[0])}: invalid YAML (${fault})`);
    }
    const source = placeOf(document.contents?.range[0] ?? 0);
    try {
      return { source, value: document.toJS({ maxAliasCount: 1000 }) as unknown };
    } catch {
      throw new Error(`${source}: its aliases are undefined or expand too far`);
    }
  });
}

function unwrapped({ source, value }: Document): Document[] {
  const items = Array.isArray(value) ? value : list.safeParse(value).data?.items;
  if (items === undefined) return value === null ? [] : [{ source, value }];
  return (items ?? []).flatMap((item: unknown, at) => unwrapped({ source: `${source} item ${at + 1}`, value: item }));
}

/** The objects in a YAML or JSON file, however it was saved. Lists are opened, and empty documents left out. */
export function documentsIn(bytes: Uint8Array, name: string): Document[] {
  // Joining files leaves their byte-order marks in the middle.
  const text = decode(bytes)
    .replace(/\r+\n?/g, '\n')
    .replace(/^\ufeff/gm, '');
  if (/[\0\ufffd]/.test(text)) throw new Error(`${name} is not text in UTF-8 or UTF-16`);
  const documents = jsonIn(text)?.map((value) => ({ source: name, value })) ?? yamlIn(text, name);
  const meter = new SizeMeter(FILE_LIMITS);
  return documents.flatMap(({ source, value }) => {
    try {
      meter.add(value);
    } catch (error) {
      throw new Error(`${source}: with any aliases written out, it is ${messageOf(error)}`, { cause: error });
    }
    return unwrapped({ source, value: JSON.parse(JSON.stringify(value)) });
  });
}

async function bytesOf(file: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
    if ((size += chunk.length) > FILE_LIMITS.bytes) throw new Error(`${file} is ${tooLarge(FILE_LIMITS)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

async function filesAt(place: string, recursive: boolean): Promise<string[]> {
  try {
    if (place === '-' || !(await stat(place)).isDirectory()) return [place];
    const names = await readdir(place, { recursive });
    return names
      .filter((name) => /\.(ya?ml|json)$/i.test(name))
      .sort()
      .map((name) => path.join(place, name));
  } catch (error) {
    throw new Error(`cannot read ${place}: ${messageOf(error).replace(/^\w+: |, \w+ '.*'$/g, '')}`, { cause: error });
  }
}

/** Reads what `-f` names, as kubectl does. */
export async function readDocuments(places: readonly string[], recursive: boolean): Promise<Document[]> {
  const found: Document[][] = [];
  for (const place of places) {
    for (const file of await filesAt(place, recursive)) {
      found.push(documentsIn(await bytesOf(file), file === '-' ? 'stdin' : file));
    }
  }
  if (found.flat().length === 0) throw new Error(`there are no objects in ${places.join(', ')}`);
  return found.flat();
}
