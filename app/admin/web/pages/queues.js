import {pauseButton} from '../actions.js';
import {h} from '../dom.js';
import {capital, nanos, number} from '../format.js';
import {live} from '../live.js';
import {badge, card, countLink, empty, heading, link, meter, none, table, titled} from '../widgets.js';

export const section = 'queues';

export const load = () => null; // every page has the queues

// unserved returns the kinds that wait in a queue with no node to run them.
export const unserved = queue => queue.kinds.filter(kind => !kind.nodes && (kind.counts.queued || kind.counts.parked));

export const noQueues = () => empty('queues', 'No queues yet', 'A queue appears with its first job or worker.');

const status = queue => badge(queue.paused ? 'paused' : !queue.nodes || unserved(queue).length ? 'no worker' : 'active');

const counts = (states, filter) => states.map(state => [capital(state), row => countLink(row.counts[state], {...filter(row), state}), 'num']);

const liveStates = ['running', 'queued', 'parked', 'delayed', 'dead'];

export const queueTable = (queues, brief) => table(queues, queue => queue.name, [
  ['Queue', queue => titled(link('jobs', {queue: queue.name}, queue.name))],
  ['Status', status],
  ['Slots', queue => queue.slots ? h('span.blue', meter(queue.busy, queue.slots)) : none()],
  ...counts(brief ? ['queued'] : liveStates, queue => ({queue: queue.name})),
  ...brief ? [] : [
    ['Oldest', queue => queue.oldest_ns ? nanos(queue.oldest_ns) : none(), 'num'],
    ['Actions', queue => pauseButton('queues', {queue: queue.name}, queue.name, queue.paused), 'do'],
  ],
]);

export function view() {
  const kinds = live.queues.flatMap(queue => queue.kinds.map(kind => ({...kind, filter: {queue: queue.name, kind: kind.name}})));
  return [
    heading('Queues', {note: 'A paused queue accepts jobs and starts none.'}),
    card('', live.queues.length ? queueTable(live.queues) : noQueues()),
    kinds.length > 0 && card('Kinds', table(kinds, kind => `${kind.filter.queue}/${kind.name}`, [
      ['Kind', kind => titled(link('jobs', kind.filter, kind.name))],
      ['Queue', kind => kind.filter.queue],
      ['Nodes', kind => kind.nodes || badge('no worker', 'none')],
      ...counts(liveStates, kind => kind.filter),
      ['Ever succeeded', kind => number(kind.totals.succeeded), 'num'],
    ])),
  ];
}
