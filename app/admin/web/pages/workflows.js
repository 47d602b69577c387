import {search} from '../api.js';
import {h} from '../dom.js';
import {choice, pager, searchBox, stateTabs, unsearched} from '../filters.js';
import {took} from '../graph.js';
import {live} from '../live.js';
import {badge, card, empty, heading, link, meter, none, table, titled, tone, when} from '../widgets.js';
import {detail} from './jobs.js';

export const section = 'workflows';

const states = ['waiting', 'running', 'undoing', 'stuck', 'succeeded', 'failed', 'rejected', 'timed_out', 'cancelled', 'skipped'];

export const load = ({workflow, state, text, cursor}) => search('workflows', {workflow, state, text, cursor}, 'runs');

export function view(page, {workflow, state, text}) {
  const names = live.queues.find(queue => queue.name === 'workflows')?.kinds.map(kind => kind.name) ?? [];
  const nothing = () => workflow || state || text
    ? empty('workflows', unsearched(page) || 'No runs match')
    : empty('workflows', 'No runs yet', ['Start one from Go, or with ', h('code', 'scheduler workflows start NAME'), '.']);
  return [
    heading('Workflows'),
    stateTabs(states),
    h('div.toolbar', searchBox('text', 'Search IDs, keys, input and errors'), choice('workflow', 'All workflows', names)),
    card('', [
      page.runs.length ? table(page.runs, run => run.id, [
        ['Run', run => titled(link('run', {id: run.id}, run.workflow), h('code', run.id))],
        ['State', run => badge(run.state)],
        ['Steps', run => run.total ? h(`span.${tone(run.state)}`, meter(run.done, run.total)) : none()],
        ['Error or input', detail, 'wide'],
        ['Time', run => took(run) ?? none(), 'num'],
        ['Enqueued', run => when(run.enqueued), 'num'],
      ]) : nothing(),
      pager(page.next),
    ]),
  ];
}
