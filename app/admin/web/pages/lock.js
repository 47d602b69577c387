import {get} from '../api.js';
import {number} from '../format.js';
import {holderTable, waiterTable} from '../holds.js';
import {badge, card, empty, heading, muted} from '../widgets.js';

export const section = 'locks';

export const load = ({key}) => get('locks/show', {key});

const most = 100;

const tally = total => muted(total > most ? `the first ${most} of ${number(total)}` : number(total));

export const view = ({key, holders, holding, waiters = [], waiting, starts}) => [
  heading(key, {back: ['locks', 'Locks'], state: badge(holding ? 'held' : 'free'), note: starts && `${number(starts)} starts count against its rate limit.`}),
  card('Holders', holders.length ? holderTable(key, holders.slice(0, most)) : empty('locks', 'Nobody holds this key'), tally(holding)),
  card('In line', waiters.length ? waiterTable(waiters.slice(0, most)) : empty('fine', 'Nobody waits for it'), tally(waiting)),
];
