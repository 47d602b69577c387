import {get} from '../api.js';
import {h} from '../dom.js';
import {duration, nanos} from '../format.js';
import {href} from '../route.js';
import {badge, card, empty, facts, heading, link, meter, muted, when} from '../widgets.js';

export const section = 'nodes';

export const load = () => get('nodes');

const mostKinds = 30;

function clock(skew) {
  if (Math.abs(skew) < 1e9) return 'within 1s of Redis';
  return badge('waiting', `${nanos(Math.abs(skew))} ${skew > 0 ? 'ahead of' : 'behind'} Redis`);
}

const node = ({id, name, draining, started, clock: time, seen, skew_ns: skew, queues, kinds}) => h('section.card', {'data-key': id},
  h('header', h('h2', name), badge(draining ? 'draining' : 'live')),
  facts({ID: h('code', id), 'Up for': duration(Math.max(0, Date.parse(time) - Date.parse(started))), Seen: when(seen), Clock: clock(skew)}),
  h('dl.facts', queues.map(queue => h('div', h('dt', link('jobs', {queue: queue.name}, queue.name)), h('dd.blue', meter(queue.busy, queue.slots))))),
  kinds.length > 0 && h('div.chips.padded', kinds.slice(0, mostKinds).map(kind => h('a.chip', {href: href('jobs', {kind})}, kind)),
    kinds.length > mostKinds && muted(`+${kinds.length - mostKinds}`)));

export const view = ({nodes}) => [
  heading('Nodes', {note: 'Live workers and their slots. One that dies is listed for up to 10 s.'}),
  nodes.length ? h('div.cards', nodes.map(node)) : card('', empty('nodes', 'No live nodes', ['Start a worker in Go, or with ', h('code', 'scheduler run'), '.'])),
];
