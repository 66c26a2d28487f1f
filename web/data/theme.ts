const KEY = 'troupe.theme';

const systemTheme = (): string => (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(KEY) ?? 'system';
}

/** Choosing what the system has anyway goes back to following it. */
export function switchTheme(): void {
  const next = (localStorage.getItem(KEY) ?? systemTheme()) === 'dark' ? 'light' : 'dark';
  if (next === systemTheme()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  applyTheme();
}
