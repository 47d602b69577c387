import {toast} from './actions.js';
import {request} from './api.js';
import {h} from './dom.js';
import {compact} from './format.js';
import {icon} from './icons.js';
import {countOf, live, refresh} from './live.js';
import {href} from './route.js';
import {toggleTheme} from './theme.js';
import {badge} from './widgets.js';

export const sections = {
  overview: 'Overview', locks: 'Locks', jobs: 'Jobs', queues: 'Queues', dead: 'Dead jobs', schedules: 'Schedules', workflows: 'Workflows', nodes: 'Nodes',
};

export function togglePause() {
  live.paused = !live.paused;
  refresh();
}

const signOut = () => request('session', {method: 'DELETE'}).then(() => location.reload(), error => toast(error.message, 'red'));

const tool = (name, label, onclick) => h('button.tool', {'data-key': name, title: label, 'aria-label': label, onclick}, icon(name));

export function sidebar(section, failing, showKeys) {
  const dead = countOf('dead');
  const [status, colour] = failing ? ['Offline', 'red'] : live.paused ? ['Paused', 'amber'] : ['Live', 'green'];
  return [
    h('a.brand', {href: href('overview')}, h('img', {src: 'assets/logo.svg', alt: ''}), h('div', h('strong', 'Lockstep'), h('small', live.session?.namespace))),
    h('nav', {'aria-label': 'Pages'}, Object.entries(sections).map(([page, title]) =>
      h('a', {href: href(page), 'aria-current': page === section && 'page'}, icon(page), title, page === 'dead' && dead > 0 && h('span.count.red', compact(dead))))),
    live.session?.read_only && badge('read-only'),
    h('div.tools',
      h(`button.status.${colour}`, {title: 'Pause or resume the updates', onclick: togglePause}, status),
      tool('keys', 'Keyboard shortcuts', showKeys), tool('theme', 'Change the theme', toggleTheme), live.session?.signed_in && tool('out', 'Sign out', signOut)),
  ];
}
