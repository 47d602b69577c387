import {action, pauseButton} from '../actions.js';
import {get, post} from '../api.js';
import {h} from '../dom.js';
import {pager, searchBox} from '../filters.js';
import {plural, stamp} from '../format.js';
import {badge, card, empty, heading, link, none, table, titled, when} from '../widgets.js';

export const section = 'schedules';

export const load = ({prefix, cursor}) => get('cron', {prefix, cursor, limit: 50});

export const status = schedule => badge(schedule.retired ? 'retired' : schedule.paused ? 'paused' : 'active');

// A tick that made a job is shown by how that ended.
export const outcome = tick => tick.state || (tick.outcome === 'ran' ? 'running' : tick.outcome);

export const tickBadge = tick => badge(outcome(tick), outcome(tick) === 'running' ? 'under way' : undefined);

export const buttons = ({name, paused}) => [
  action('Trigger', async () => {
    const tick = await post('cron/trigger', {name});
    return tick.outcome === 'ran' ? `Triggered ${name}.` : `The tick was ${tick.outcome}${tick.reason ? `: ${tick.reason}` : ''}.`;
  }),
  pauseButton('cron', {name}, name, paused),
];

export const view = (page, {prefix}) => [
  heading('Schedules'),
  h('div.toolbar', searchBox('prefix', 'Names that begin with…')),
  card('', [
    page.schedules.length ? table(page.schedules, schedule => schedule.name, [
      ['Schedule', ({name, job}) => titled(link('schedule', {name}, name), job !== name && job)],
      ['Status', status],
      ['When', schedule => titled(h('code', schedule.expr), schedule.zone)],
      ['Next tick', ({next: [next]}) => next ? titled(when(next), stamp(next)) : none()],
      ['Last tick', ({last}) => last ? h('span.chips', tickBadge(last), when(last.until ?? last.time)) : none()],
      ['Actions', schedule => h('div.actions', buttons(schedule)), 'do'],
    ]) : prefix ? empty('schedules', 'No schedule begins with that') : empty('schedules', 'No schedules yet', ['Give a job a ', h('code', 'schedule'), ' in config.yaml, or declare one in Go.']),
    pager(page.next, page.total > 0 && plural(page.total, 'schedule')),
  ]),
];
