// Expressions that would take much time or memory if nothing stopped them.

const numbers = (count) => JSON.stringify([...Array(count).keys()]);
/** `seed`, put through `step` as `x` again and again. */
const grown = (seed, step, times) => `[${seed}]${`.map(x, ${step})`.repeat(times)}[0]`;
/** A text of 2^`power` times `seed`. */
const text = (power, seed = 'a') => grown(JSON.stringify(seed), 'x + x', power);
/** Evaluates `body` up to a hundred million times, with `v` bound to `value`. */
const looping = (body, value = '0') =>
  `cel.bind(v, ${value}, cel.bind(l, ${numbers(100)}, l.all(a, l.all(b, l.all(c, l.all(d, ${body}))))))`;
const shared = (times) => grown('dyn(1)', 'dyn([x, x, x, x])', times);
const keyed = `("{" + ${numbers(60)}.map(i, ${numbers(60)}.map(j, '"k' + string(i * 60 + j) + '":0').join(",")).join(",") + "}").parseJSON()`;

export const COSTLY = {
  'nested comprehensions': looping('d >= 0'),
  'joining strings': `${grown('"aaaaaaaaaaaaaaaa"', 'x+x+x+x', 12)}.split("").size() > 0`,
  'joining lists': `${grown('[1]', 'x + x', 40)}.size() > 0`,
  'joining bytes': `${grown('b"a"', 'x + x', 40)}.size() > 0`,
  'many small bytes': `cel.bind(l, ${numbers(100)}, l.map(a, l.map(b, l.map(c, b"a" + b"b")))).size() > 0`,
  'cel.bind': `cel.bind(x, "aaaa", ${'cel.bind(x, x+x+x+x, '.repeat(15)}x.size() > 0${')'.repeat(16)}`,
  'comparing lists that share structure': `${shared(25)} == ${shared(25)}`,
  'searching lists that share structure': `${shared(25)} in [${shared(25)}]`,
  'a shared list as an index': `managedCluster[${shared(25)}] == 1`,
  'a shared list as a key': `{${shared(25)}: 1}.size() == 1`,
  'the least of shared lists': `${shared(25)}.min() == 1`,
  'join of a shared string': `cel.bind(s, ${text(18)}, ${grown('[1]', 'x + x', 13)}.map(i, s).join()).size() > 0`,
  'join with a long separator': `${text(13)}.split("").join(${text(18)}).size() > 0`,
  replace: `${text(14)}.replace("a", ${text(15)}).size() > 0`,
  'replacing nothing': looping('v.replace("", "b") != ""', text(12)),
  split: looping('v.split("").size() > 0', text(16)),
  'searching backwards': `${text(20)}.lastIndexOf(${text(18)} + "b") < 0`,
  hex: `${grown('"a"', 'bytes(x).hex()', 40)}.size() > 0`,
  'changing case': looping('v.upperAscii() != ""', text(16, 'ﬃ')),
  'the size of a string': looping('size(v) > 0', text(18)),
  'the size of a map': looping('size(v) > 0', keyed),
  'a large map in a list': looping('!(v in l.map(i, dyn({})))', keyed),
  'the keys of a map': looping('v.exists(k, true)', keyed),
  'maps with numbers for keys': `cel.bind(l, ${numbers(100)}, l.map(a, l.map(b, l.map(c, {1000: 1})))).size() > 0`,
  'many small maps': `cel.bind(l, ${numbers(100)}, l.map(a, l.map(b, l.map(c, {"k": c})))).size() > 0`,
  parseJSON: looping('v.parseJSON().size() > 0', `"[" + ${text(14, '{},')} + "1]"`),
  'deep JSON': `cel.bind(j, ${text(14, '[')} + ${text(14, ']')}, j.parseJSON() == j.parseJSON())`,
  'a large pattern': `"a".matches("(?:" + ${text(10)} + "){1000}")`,
  'a pattern of Unicode classes': looping(String.raw`!"a".matches("^\\pL{500}" + string(d))`),
  'a pattern that folds wide ranges': looping(String.raw`!"a".matches("(?i)[B-\\x{1e942}]" + string(d))`),
  'a pattern that repeats a large class': `"a".matches("^[${String.fromCharCode(...Array.from({ length: 1000 }, (_, i) => 0x4e00 + 2 * i))}]{900}" + "$")`,
  'many patterns': looping('!"a".matches("^[a-z]{20}" + string(c * 100 + d))'),
  'a pattern on a long text': looping('!v.matches("(a*b*){100}[cd]")', text(10)),
  'a pattern on a short text': looping('v.matches("a")', '"a"'),
  'findAll that reads to the end each time': `${text(15)}.findAll("a*b|a").size() > 0`,
  'a long duration': `duration(${text(13, '1')}) > duration("1s")`,
  'durations as a key': looping('!(v in managedCluster)', '[duration("1.5s")]'),
  'time zones': looping('v.getHours("Europe/Berlin") >= 0', 'timestamp(0)'),
  'errors that are ignored': looping('managedCluster.absent == 1 || true'),
  'optional values that are missing': looping('!l[?200].hasValue()'),
  quantities: looping('quantity("9e99").add(quantity("1Ei")).sign() == 1'),
  'texts that are not quantities': looping('!isQuantity("no")'),
  versions: looping('!isSemver(v, true)', text(8, 'v.')),
  URLs: looping('isURL(v) || true', `"https://" + ${text(8, 'é漢')}`),
  networks: looping('cidr("10.0.0.0/8").containsIP("10.0.0.1")'),
};
