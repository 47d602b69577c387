import {bulk} from '../actions.js';
import {get} from '../api.js';
import {h} from '../dom.js';
import {choice, searchBox} from '../filters.js';
import {number} from '../format.js';
import {live} from '../live.js';
import {card, empty, heading, jobLink, link, meter, notice, table, when} from '../widgets.js';

export const section = 'dead';

export const load = ({queue, text}) => get('jobs/dead', {queue, text});

const most = 100;

export function view({groups, counted, partial, total}, {queue, text}) {
  const all = {state: 'dead', queue, text};
  const filter = ({kind, cause}) => ({...all, kind, cause});
  return [
    heading('Dead jobs', {note: 'Grouped by kind and error. They stay until they are retried or deleted.', actions: groups.length > 0 && bulk('Retry all', 'retry', all)}),
    h('div.toolbar', searchBox('text', 'Search errors, keys and arguments'), choice('queue', 'All queues', live.queues.map(({name}) => name))),
    partial && notice('grey', `These are the latest ${number(counted)} of ${number(total)} dead jobs. Retrying or deleting a group takes its older jobs too.`),
    groups.length > most && notice('grey', `These are the ${most} largest of ${number(groups.length)} groups.`),
    card('', groups.length ? table(groups.slice(0, most), group => `${group.kind} ${group.cause}`, [
      ['Error', group => h('div.cause', h('strong', link('jobs', filter(group), group.kind)), h('code.error', group.cause)), 'wide'],
      ['Jobs', group => h('span.red', meter(group.count, groups[0].count, number(group.count) + (partial ? '+' : '')))],
      ['Latest', ({latest}) => jobLink(latest.id, when(latest.since)), 'num'],
      ['Actions', group => h('div.actions', bulk('Retry', 'retry', filter(group)), bulk('Delete', 'delete', filter(group))), 'do'],
    ]) : empty('fine', queue || text ? 'No dead jobs match' : 'No dead jobs')),
  ];
}
