/** What pasting leaves behind in a line of YAML is hard to see, and a parser only names what follows from it. */
export function pastedFault(line: string): string | undefined {
  if (line.startsWith('```')) return 'a Markdown code fence';
  if (/^ *\t/.test(line)) return 'tab as indent';
  return /(^\s*|:)\u00a0/.test(line) ? 'a no-break space' : undefined;
}
