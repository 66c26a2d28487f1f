/**
 * Whether parsed YAML or JSON has more than `most` values. One that aliases share counts each time that it appears.
 * A schema takes time and memory for every value that is wrong, so this comes first.
 */
export function hasMoreValuesThan(most: number, document: unknown): boolean {
  const pending = [document];
  for (let count = 1; pending.length > 0;) {
    const value = pending.pop();
    const parts: unknown[] = typeof value === 'object' && value !== null ? Object.values(value) : [];
    if ((count += parts.length) > most) return true;
    for (const part of parts) pending.push(part);
  }
  return false;
}
