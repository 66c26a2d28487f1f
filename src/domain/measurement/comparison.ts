import { parser } from '@prometheus-io/lezer-promql';
import { InvalidField } from '../../resources/selectors.js';

// In PromQL, `x < 1` is a filter: it drops the series that fail, so "false" looks like "no data", and one series that passes
// hides them. With `bool`, NaN looks like a failure. So Prometheus is asked for the numbers, and they are compared here.

const LENGTH_LIMIT = 4096;
const EXAMPLE = 'such as "sum(rate(errors_total[1m])) < 0.1"';
/** Prometheus reads these as JavaScript does. It takes a leading zero for octal. */
const DECIMAL = /^[-+]?((0|[1-9]\d*)(\.\d+)?|\.\d+)(e[-+]?\d{1,2})?$/i;

const OPERATORS: Readonly<Record<string, (left: number, right: number) => boolean>> = {
  Lss: (left, right) => left < right,
  Lte: (left, right) => left <= right,
  Gtr: (left, right) => left > right,
  Gte: (left, right) => left >= right,
  Eql: (left, right) => left === right,
  Neq: (left, right) => left !== right,
};

/** An expression that must hold. */
export interface Comparison {
  /** As it was written. */
  readonly text: string;
  /** What to ask Prometheus for. */
  readonly query: string;
  /** What the query's values are, for use before "was 3". */
  readonly subject: string;
  readonly holdsFor: (value: number) => boolean;
}

type Tree = ReturnType<typeof parser.parse>;
type Node = Tree['topNode'];

function childrenOf(node: Node | undefined): Node[] {
  const children: Node[] = [];
  for (let child = node?.firstChild; child; child = child.nextSibling) {
    if (child.name !== 'LineComment') children.push(child);
  }
  return children;
}

function withoutParentheses(node: Node | undefined): Node | undefined {
  return node?.name === 'ParenExpr' ? withoutParentheses(childrenOf(node)[0]) : node;
}

const operatorOf = (node: Node | undefined): string =>
  node?.name === 'BinaryExpr' ? (childrenOf(node)[1]?.name ?? '') : '';

function checkSyntax(tree: Tree, text: string, field: string): void {
  const cursor = tree.cursor();
  while (!cursor.type.isError) if (!cursor.next()) return;
  const rest = text.slice(cursor.from, cursor.from + 30);
  throw new InvalidField(field, `it is not valid PromQL${rest ? ` at ${JSON.stringify(rest)}` : ': it ends too soon'}`);
}

/** Throws `InvalidField` unless the text is one PromQL comparison. */
export function comparisonFrom(written: string, field: string): Comparison {
  const text = written.trim();
  if (text.length > LENGTH_LIMIT) {
    throw new InvalidField(field, `it has ${text.length} characters, and the limit is ${LENGTH_LIMIT}`);
  }
  const tree = parser.parse(text);
  checkSyntax(tree, text, field);
  const top = withoutParentheses(childrenOf(tree.topNode)[0]);
  if (['And', 'Or', 'Unless'].includes(operatorOf(top))) {
    const advice = 'Give several comparisons as a list, and put a side that has one of them in parentheses';
    throw new InvalidField(field, `"and", "or" and "unless" cannot join comparisons here. ${advice}`);
  }
  const [compare, parts] = [OPERATORS[operatorOf(top)], childrenOf(top)];
  const [left, right] = [parts[0], parts.at(-1)];
  if (!compare || !left || !right) throw new InvalidField(field, `it must be a comparison, ${EXAMPLE}`);
  if (operatorOf(left) in OPERATORS) {
    throw new InvalidField(field, 'its first comparison would hide the series that fail it. Give the two as a list');
  }

  const textOf = ({ from, to }: Node): string => text.slice(from, to);
  const [a, b] = [textOf(left), textOf(right)];
  const matching = parts.slice(2, -1).flatMap((part) => (part.name === 'BoolModifier' ? [] : `${textOf(part)} `));
  if (matching.length === 0 && DECIMAL.test(b)) {
    return { text, query: a, subject: 'it', holdsFor: (value) => compare(value, Number(b)) };
  }
  if (matching.length === 0 && DECIMAL.test(a)) {
    return { text, query: b, subject: 'it', holdsFor: (value) => compare(Number(a), value) };
  }
  // A bare `group_left` would take the parenthesis that follows for its list of labels.
  const modifiers = matching.join('').replace(/\b(group_left|group_right) $/i, '$1 () ');
  const query = `(${a}) - ${modifiers}(${b})`;
  return { text, query, subject: 'its left side minus its right', holdsFor: (value) => compare(value, 0) };
}
