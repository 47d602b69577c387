// The parts that pages are made of.

import {h} from './dom.js';
import {number, relative, stamp, words} from './format.js';
import {icon} from './icons.js';
import {now} from './live.js';
import {href} from './route.js';

const tones = {
  green: ['succeeded', 'active', 'live', 'ran'],
  blue: ['running', 'settling', 'held'],
  amber: ['parked', 'paused', 'waiting', 'draining', 'cancelling', 'interrupted', 'timed_out', 'missed', 'revoked'],
  red: ['dead', 'failed', 'crashed', 'stuck', 'no worker'],
  violet: ['queued', 'undoing', 'undone'],
  teal: ['delayed', 'snoozed'],
  pink: ['rejected'],
};

export const tone = state => Object.keys(tones).find(name => tones[name].includes(state)) ?? 'grey';

export const badge = (state, text = words(state)) => h(`span.badge.${tone(state)}`, text);

export const muted = (...text) => h('span.muted', text);

export const none = () => h('span.faint', '–');

export const link = (page, params, ...text) => h('a', {href: href(page, params)}, text);

export const jobLink = (id, text) => link('job', {id}, text ?? h('code', id));

export const keyLink = key => h('a.chip', {href: href('lock', {key}), title: key}, key);

export const keyLinks = (keys = [], most = 2) =>
  keys.length ? h('span.chips', keys.slice(0, most).map(keyLink), keys.length > most && muted(`+${keys.length - most}`)) : none();

export const countLink = (n, params) => n ? link('jobs', params, number(n)) : h('span.faint', '0');

export const when = time => time ? h('time', {datetime: time, title: stamp(time)}, relative(Date.parse(time) - now())) : none();

// titled is a name above a line of detail.
export const titled = (title, detail) => h('div.titled', h('strong', title), detail && h('small', detail) || null);

export const json = value => h('pre', {tabindex: 0}, JSON.stringify(value, null, 2));

export function heading(title, {back, note, state, actions} = {}) {
  document.title = `${title} · Lockstep`;
  return h('header.heading',
    h('div', back && h('a.back', {href: href(back[0])}, '← ', back[1]), h('div.title', h('h1', title), state), note && h('p', note)),
    h('div.actions', actions));
}

export const card = (title, body, aside) => h('section.card', {'data-key': title}, title && h('header', h('h2', title), aside), body);

export const empty = (picture, title, hint) => h('div.empty', icon(picture), h('strong', title), hint && h('p', hint));

export const notice = (colour, ...text) => h(`div.notice.${colour}`, text);

// facts lists the entries that have a value.
export const facts = entries => h('dl.facts', Object.entries(entries).map(([name, value]) => value ? h('div', h('dt', name), h('dd', value)) : null));

export const meter = (part, whole, text = `${number(part)} / ${number(whole)}`) =>
  h('span.meter', h('span.track', h('span', {style: {width: `${Math.min(100, 100 * part / (whole || 1))}%`}})), text);

// table takes columns as [title, cell(row, index), class]. A phone shows each row as a card.
export function table(rows, key, columns) {
  const cells = (row, i) => columns.map(([title, cell, kind]) => h('td', {class: kind, 'data-label': title}, cell(row, i)));
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([title, , kind]) => h('th', {class: kind, scope: 'col'}, kind === 'do' ? h('span.unseen', title) : title)))),
    h('tbody', rows.map((row, i) => h('tr', {'data-key': key(row)}, cells(row, i))))));
}
