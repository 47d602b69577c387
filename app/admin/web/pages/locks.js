import {get, search} from '../api.js';
import {h} from '../dom.js';
import {pager, searchBox, unsearched} from '../filters.js';
import {keyTable} from '../holds.js';
import {card, empty, heading} from '../widgets.js';

export const section = 'locks';

// The first page begins with the most contended keys.
export async function load({prefix = '', cursor}) {
  const [page, contended] = await Promise.all([
    search('locks', {prefix, cursor, limit: 50}, 'keys'),
    cursor ? {keys: []} : get('locks/contended', {limit: prefix ? 1000 : 50}),
  ]);
  const first = contended.keys.filter(state => state.key.startsWith(prefix)).slice(0, 50);
  const keys = new Map([...first, ...page.keys].map(state => [state.key, state]));
  return {next: page.next, keys: [...keys.values()].sort((a, b) => b.waiting - a.waiting)};
}

export const view = (page, {prefix}) => [
  heading('Locks', {note: 'Keys that are held or waited for, the most contended first.'}),
  h('div.toolbar', searchBox('prefix', 'Keys that begin with…')),
  card('', [
    page.keys.length ? keyTable(page.keys) : empty('locks', unsearched(page) || (prefix ? 'No key in use begins with that' : 'No key is held')),
    pager(page.next),
  ]),
];
