import {ask} from './actions.js';
import {h} from './dom.js';
import {go} from './route.js';
import {sections, togglePause} from './sidebar.js';
import {toggleTheme} from './theme.js';

function moveRow(by) {
  const rows = [...document.querySelectorAll('main tbody tr')].filter(row => row.querySelector('a'));
  const at = rows.indexOf(document.activeElement.closest('tr'));
  rows[at < 0 ? 0 : at + by]?.querySelector('a').focus();
}

const shortcuts = {
  '/': ['Search', () => document.querySelector('input[type=search]')?.focus()],
  j: ['Next row', () => moveRow(1)],
  k: ['Previous row', () => moveRow(-1)],
  p: ['Pause the updates', togglePause],
  t: ['Change the theme', toggleTheme],
  '?': ['This list', showKeys],
};

export function showKeys() {
  const entry = (text, ...keys) => h('li', text, h('span', keys.map(key => h('kbd', key))));
  ask('Keyboard shortcuts', h('ul.shortcuts',
    Object.entries(sections).map(([page, title]) => entry(title, 'g', page[0])),
    Object.entries(shortcuts).map(([key, [text]]) => entry(text, key))));
}

let going = false;

addEventListener('keydown', event => {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog')) return;
  if (event.target.matches('input, select')) {
    if (event.key === 'Escape' || event.key === 'Enter' && event.target.type === 'search') {
      event.preventDefault(); // Escape would clear the search
      document.getElementById('page').focus();
    }
    return;
  }
  const page = going && Object.keys(sections).find(name => name[0] === event.key);
  going = event.key === 'g';
  if (page) go(page);
  else if (Object.hasOwn(shortcuts, event.key)) shortcuts[event.key][1]();
  else return;
  event.preventDefault();
});
