const NANO = 10n ** 9n;
const QUANTITY = /^\+?(\d{0,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d{1,2})|([KMGTPE]i)|([numkMGTPE]))?$/;
const DECIMAL: Readonly<Record<string, number>> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** A Kubernetes quantity in billionths, so that sums are exact. */
export function parseQuantity(quantity: string | number): bigint | undefined {
  const [, whole = '', fraction = '', exponent, binary, decimal = ''] = QUANTITY.exec(String(quantity)) ?? [];
  if (whole + fraction === '') return undefined;
  const digits = BigInt(whole + fraction) * NANO * 1024n ** BigInt(binary ? BINARY.indexOf(binary) + 1 : 0);
  const power = Number(exponent ?? DECIMAL[decimal] ?? 0) - fraction.length;
  return power >= 0 ? digits * 10n ** BigInt(power) : digits / 10n ** BigInt(-power);
}

export function formatQuantity(nanos: bigint, style: 'decimal' | 'binary'): string {
  if (nanos % NANO !== 0n) return `${String((nanos + 999_999n) / 1_000_000n)}m`;
  let amount = nanos / NANO;
  let suffix = '';
  for (const unit of style === 'binary' ? BINARY : []) {
    if (amount === 0n || amount % 1024n !== 0n) break;
    [amount, suffix] = [amount / 1024n, unit];
  }
  return `${String(amount)}${suffix}`;
}

/** Adds up resource lists, such as the capacity of every node. */
export function sumResources(lists: Iterable<Readonly<Record<string, string | number>>>): Record<string, string> {
  const totals = new Map<string, bigint>();
  for (const resources of lists) {
    for (const [name, quantity] of Object.entries(resources)) {
      totals.set(name, (totals.get(name) ?? 0n) + (parseQuantity(quantity) ?? 0n));
    }
  }
  const styleOf = (name: string): 'binary' | 'decimal' =>
    /memory|storage|hugepages/.test(name) ? 'binary' : 'decimal';
  return Object.fromEntries([...totals].map(([name, total]) => [name, formatQuantity(total, styleOf(name))]));
}
