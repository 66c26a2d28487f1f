import {
  isMap,
  isScalar,
  Lexer,
  LineCounter,
  parseAllDocuments,
  type ParsedNode,
  Parser,
  type Tags,
  visit,
} from 'yaml';
import { KubeconfigRefused } from '../../kube/api.js';

/** The parser holds the event loop for as long as it runs. A kubeconfig has about a hundred tokens per cluster. */
const TOKEN_LIMIT = 30_000;
/** The parser recurses, and a stack that overflows inside a regular expression ends the process. */
const DEPTH_LIMIT = 32;
/** Each alias costs a search of the whole document. */
const ALIAS_LIMIT = 32;

export function refuse(problem: string): never {
  throw new KubeconfigRefused(`the kubeconfig ${problem}`);
}

/** PowerShell saves redirected output as UTF-16. The decoder drops any byte-order mark. */
export function decode(bytes: Uint8Array): string {
  const mark = Buffer.from(bytes.subarray(0, 2)).toString('hex');
  return new TextDecoder({ fffe: 'utf-16le', feff: 'utf-16be' }[mark] ?? 'utf-8').decode(bytes);
}

/** No field is a number, and a token such as `0123e4` must stay as it was typed. */
const withoutNumbers = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !/:(int|float)$/.test(tag.tag));

/** Measures the text with the parser's first stage, which does not recurse. */
function assertModest(source: string): void {
  const parser = new Parser();
  let [tokens, aliases] = [0, 0];
  for (const token of new Lexer().lex(source)) {
    Array.from(parser.next(token));
    if (token.startsWith('*')) aliases++;
    if (++tokens > TOKEN_LIMIT || aliases > ALIAS_LIMIT || parser.stack.length > DEPTH_LIMIT) {
      const limits = `${TOKEN_LIMIT} tokens, ${DEPTH_LIMIT} levels and ${ALIAS_LIMIT} aliases`;
      refuse(
        `is too complex to parse: the limits are ${limits}. Keep one context, with kubectl config view --minify --flatten`,
      );
    }
  }
}

/** Where a mapping repeats a key. The parser's own check takes quadratic time. */
function repeatedKeyIn(root: ParsedNode | null): number | undefined {
  let offset: number | undefined;
  visit(root, (_, node) => {
    const seen = new Set<unknown>();
    for (const { key } of isMap(node) ? node.items : []) {
      if (!isScalar(key)) continue;
      if (seen.has(key.value)) offset ??= key.range?.[0];
      seen.add(key.value);
    }
  });
  return offset;
}

function yamlDocumentsIn(source: string, trusted: boolean): unknown[] {
  if (!trusted) assertModest(source);
  const lineCounter = new LineCounter();
  const documents = parseAllDocuments(source, {
    customTags: withoutNumbers,
    lineCounter,
    logLevel: 'silent',
    merge: true,
    prettyErrors: false,
    uniqueKeys: false,
  });
  return documents.map((document) => {
    const [error] = document.errors;
    // The parser's own message may quote a credential.
    if (error) {
      refuse(`cannot be parsed: invalid YAML at line ${lineCounter.linePos(error.pos[0]).line} (${error.code})`);
    }
    const repeated = repeatedKeyIn(document.contents);
    if (repeated !== undefined) {
      refuse(`is invalid: line ${lineCounter.linePos(repeated).line} repeats a key (were two files joined?)`);
    }
    return document.toJS() as unknown;
  });
}

/** The documents in a YAML or JSON file, however it was saved. Empty ones are left out. A trusted file may be of any size. */
export function documentsIn(bytes: Uint8Array, { trusted = false } = {}): unknown[] {
  const source = decode(bytes).replace(/\r+\n?/g, '\n');
  try {
    return [JSON.parse(source)];
  } catch {
    // Then it is YAML, or broken, and the YAML parser says where.
  }
  try {
    return yamlDocumentsIn(source, trusted).filter((document) => document !== null);
  } catch (error) {
    if (error instanceof KubeconfigRefused) throw error;
    return refuse('cannot be parsed: its YAML aliases are undefined or expand too far');
  }
}
