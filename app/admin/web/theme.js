// The theme is the system's until the other one is chosen.

const stored = 'lockstep.theme';
const root = document.documentElement;

root.dataset.theme = localStorage.getItem(stored) ?? '';

export function toggleTheme() {
  const other = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark';
  root.dataset.theme = root.dataset.theme === other ? '' : other;
  localStorage.setItem(stored, root.dataset.theme);
}
