import {get, getExact} from '../api.js';
import {h} from '../dom.js';
import {duration, nanos, plural, stamp} from '../format.js';
import {card, empty, facts, heading, jobLink, json, link, muted, none, table, titled, tone, when} from '../widgets.js';
import {buttons, outcome, status, tickBadge} from './schedules.js';

export const section = 'schedules';

export const load = ({name}) => Promise.all([getExact('cron/show', {name}), get('cron/history', {name})]);

const history = ticks => [
  h('div.strip', {'aria-hidden': 'true'}, ticks.toReversed().map(tick => h(`span.${tone(outcome(tick))}`, {title: `${stamp(tick.time)}: ${outcome(tick)}`}))),
  table(ticks, tick => `${tick.time} ${tick.at}`, [
    ['Tick', tick => titled(stamp(tick.time), tick.count > 1 && `${plural(tick.count, 'tick')}, until ${stamp(tick.until)}`)],
    ['Outcome', tick => h('span.chips', tickBadge(tick), tick.reason && muted(tick.reason))],
    ['Cause', tick => tick.cause],
    ['Late by', tick => tick.outcome === 'ran' ? duration(Math.max(0, Date.parse(tick.at) - Date.parse(tick.time))) : none(), 'num'],
    ['Job', tick => tick.job ? jobLink(tick.job, tick.outcome === 'ran' ? 'Open' : 'In its way') : none(), 'num'],
  ]),
];

export const view = ([schedule, {ticks}]) => [
  heading(schedule.name, {back: ['schedules', 'Schedules'], state: status(schedule), note: [h('code', schedule.expr), ` in ${schedule.zone}`], actions: buttons(schedule)}),
  h('div.split',
    card('History', ticks.length ? history(ticks) : empty('schedules', 'No ticks yet')),
    h('div.stack',
      card('Next ticks', schedule.next.length ? facts(Object.fromEntries(schedule.next.map(time => [stamp(time), when(time)]))) : empty('schedules', 'None')),
      card('Details', facts({
        Job: link('jobs', {kind: schedule.job}, schedule.job), Queue: schedule.queue, Overlap: schedule.overlap, Missed: schedule.missed,
        Jitter: schedule.jitter_ns && nanos(schedule.jitter_ns), 'Ticks waiting': schedule.waiting, 'Under way': schedule.active && jobLink(schedule.active),
        'Declared by': schedule.declared ? schedule.nodes?.join(', ') ?? 'no live node' : 'none: set at run time',
      })),
      Boolean(schedule.exact.args) && card('Arguments', json(schedule.exact.args)))),
];
