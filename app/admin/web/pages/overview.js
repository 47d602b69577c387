import {get} from '../api.js';
import {chart} from '../chart.js';
import {h} from '../dom.js';
import {nanos, number, plural} from '../format.js';
import {keyTable} from '../holds.js';
import {countOf, live, sum} from '../live.js';
import {href} from '../route.js';
import {card, empty, heading, link, muted, notice, tone} from '../widgets.js';
import {noQueues, queueTable, unserved} from './queues.js';

export const section = 'overview';

export const load = () => get('locks/contended', {limit: 5});

const rates = () => live.samples.slice(1).map((sample, i) => {
  const before = live.samples[i];
  const rate = field => Math.max(0, sample[field] - before[field]) * 1000 / (sample.time - before.time);
  return {time: sample.time, succeeded: rate('succeeded'), dead: rate('dead'), other: rate('other')};
});

const tile = (state, label, note, to = href('jobs', {state})) =>
  h(`a.tile.${tone(state)}`, {href: to}, h('span', label), h('strong', number(countOf(state))), h('small', note));

function warnings() {
  const found = live.queues.flatMap(queue => queue.paused
    ? [['Queue ', link('queues', {}, queue.name), ' is paused.']]
    : unserved(queue).map(kind => ['No live node runs ', link('jobs', {queue: queue.name, kind: kind.name}, kind.name), ` from queue ${queue.name}.`]));
  return found.length > 0 && notice('amber', found.slice(0, 3).map(text => [text, ' ']), found.length > 3 && `And ${found.length - 3} more.`);
}

export function view({keys}) {
  const oldest = Math.max(0, ...live.queues.map(queue => queue.oldest_ns));
  const busiest = live.queues.toSorted((a, b) => b.oldest_ns - a.oldest_ns).slice(0, 5);
  return [
    heading('Overview'),
    warnings(),
    h('div.tiles',
      tile('running', 'Running', `of ${plural(sum(live.queues, queue => queue.slots), 'slot')}`),
      tile('queued', 'Queued', oldest ? `oldest ${nanos(oldest)}` : 'wait for a worker'),
      tile('parked', 'Parked', 'wait for a key'),
      tile('delayed', 'Delayed', 'due later'),
      tile('dead', 'Dead', 'until retried or deleted', href('dead'))),
    h('div.pair',
      card('Throughput', chart('Jobs that end each second', rates(),
        [['succeeded', 'Succeeded', 'green'], ['dead', 'Dead', 'red'], ['other', 'Other', 'grey']]), muted('jobs a second')),
      card('Waiting', chart('Jobs that wait', live.samples,
        [['queued', 'Queued', 'violet'], ['parked', 'Parked', 'amber'], ['delayed', 'Delayed', 'teal']]), muted('jobs'))),
    h('div.pair',
      card('Queues', busiest.length ? queueTable(busiest, true) : noQueues(), link('queues', {}, 'All queues')),
      card('Most contended', keys.length ? keyTable(keys, true) : empty('fine', 'Nobody waits for a key'), link('locks', {}, 'All keys'))),
  ];
}
