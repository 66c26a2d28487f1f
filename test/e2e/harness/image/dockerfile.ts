export interface Instruction {
  readonly keyword: string;
  readonly flags: Readonly<Record<string, string>>;
  /** What follows the keyword and the flags. */
  readonly text: string;
}

export type Variables = Readonly<Record<string, string>>;

export function parseDockerfile(source: string): Instruction[] {
  const lines = source
    .replace(/^\s*#.*\n/gm, '')
    .replaceAll('\\\n', '')
    .split('\n');
  return lines.flatMap((line) => {
    const [, keyword, flags = '', text = ''] = /^\s*(\S+)((?:\s+--\S+)*)\s*(.*)$/.exec(line) ?? [];
    if (!keyword) return [];
    const pairs = wordsOf(flags).map((flag) => splitPair(flag.slice(2)));
    return { keyword: keyword.toUpperCase(), flags: Object.fromEntries(pairs), text };
  });
}

export function wordsOf(text: string): string[] {
  if (/["'\\]/.test(text)) throw new Error('quotes and escapes are not supported here');
  return text.split(/\s+/).filter(Boolean);
}

export function splitPair(pair: string): [string, string] {
  const [name = '', ...value] = pair.split('=');
  return [name, value.join('=')];
}

/** Docker expands an unknown variable to nothing, which in this Dockerfile could only be a mistake. */
export function expand(text: string, variables: Variables): string {
  return text.replace(/\$(?:\{([^}]*)\}|(\w+))/g, (whole, braced?: string, bare?: string) => {
    const value = variables[braced ?? bare ?? ''];
    if (value === undefined) throw new Error(`${whole} is not set`);
    return value;
  });
}

/** The command of a RUN, CMD or ENTRYPOINT, in either form. */
export function commandOf(text: string): string[] {
  return text.startsWith('[') ? (JSON.parse(text) as string[]) : ['/bin/sh', '-c', text];
}

/** What a .dockerignore lets into the build, if it excludes everything and then names exceptions. */
export function contextOf(dockerignore: string): string[] {
  const [first, ...rest] = dockerignore.split('\n').filter((line) => line.trim() && !line.startsWith('#'));
  if (first !== '*' || !rest.every((line) => /^![\w./-]+$/.test(line))) {
    throw new Error('.dockerignore must be `*`, followed by lines of the form `!PATH`');
  }
  return rest.map((line) => line.slice(1));
}
