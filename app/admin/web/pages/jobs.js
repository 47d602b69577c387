import {bulk} from '../actions.js';
import {get, search} from '../api.js';
import {h} from '../dom.js';
import {choice, pager, searchBox, stateTabs, unsearched} from '../filters.js';
import {plural} from '../format.js';
import {countOf, live, sum} from '../live.js';
import {refined} from '../route.js';
import {badge, card, empty, heading, jobLink, keyLinks, none, notice, table, titled, when} from '../widgets.js';

export const section = 'jobs';

const states = ['running', 'parked', 'queued', 'delayed', 'dead', 'succeeded', 'rejected', 'cancelled', 'skipped', 'expired'];

// The states in which each verb is allowed.
export const allowed = {
  retry: ['delayed', 'dead', 'rejected', 'cancelled', 'skipped', 'expired'],
  cancel: ['running', 'parked', 'queued', 'delayed'],
  delete: states.filter(state => state !== 'running'),
};

export const jobBadge = job => badge(job.stuck ? 'stuck' : job.cancelling ? 'cancelling' : job.state);

const filterOf = ({state, queue, kind, text, cause}) => ({state, queue, kind, text, cause});

// A whole ID is looked up, since a search would be slow to reach it among many jobs.
export async function load(params) {
  const job = /^[0-9a-z]{26}$/.test(params.text ?? '') && await get('jobs/show', {id: params.text}).catch(() => null);
  const passes = job && ['state', 'queue', 'kind'].every(field => !params[field] || params[field] === job[field]);
  return passes ? {jobs: [job]} : search('jobs', {...filterOf(params), cursor: params.cursor}, 'jobs');
}

// detail shows the error of a job or run, or else what it was given.
export function detail(job) {
  if (job.error) return h('span.clipped.error', {title: job.error}, job.error);
  return job.preview && job.preview !== 'null' ? h('code.clipped.muted', {title: job.preview}, job.preview) : none();
}

const jobTable = jobs => table(jobs, job => job.id, [
  ['Job', job => titled(jobLink(job.id, job.kind), h('code', job.id))],
  ['State', jobBadge],
  ['Queue', job => job.queue],
  ['Keys', job => keyLinks(job.keys)],
  ['Error or arguments', detail, 'wide'],
  ['When', job => when(job.due ?? job.since), 'num'],
]);

export function view(page, params) {
  const filter = filterOf(params);
  const kinds = live.queues.filter(queue => !filter.queue || queue.name === filter.queue).flatMap(queue => queue.kinds);
  const chosen = kinds.filter(kind => !filter.kind || kind.name === filter.kind);
  const searching = filter.text || filter.cause;
  const button = (label, verb) => allowed[verb].includes(filter.state) && page.jobs.length > 0 && bulk(label, verb, filter);
  const nothing = () => Object.values(filter).some(Boolean)
    ? empty('jobs', unsearched(page) || 'No jobs match')
    : empty('jobs', 'No jobs yet', ['Add one from Go, or with ', h('code', 'scheduler enqueue NAME'), '.']);
  return [
    heading('Jobs', {actions: [button('Retry all', 'retry'), button('Cancel all', 'cancel'), button('Delete all', 'delete')]}),
    stateTabs(states, state => !searching && sum(state ? [state] : states, name => countOf(name, chosen))),
    h('div.toolbar', searchBox('text', 'Search IDs, keys, arguments and errors'),
      choice('queue', 'All queues', live.queues.map(queue => queue.name)), choice('kind', 'All kinds', kinds.map(kind => kind.name))),
    filter.cause && notice('grey', 'Only errors like ', h('code', filter.cause), '. ', h('a', {href: refined({cause: ''})}, 'Show all')),
    card('', [page.jobs.length ? jobTable(page.jobs) : nothing(), pager(page.next, !searching && page.total > 0 && plural(page.total, 'job'))]),
  ];
}
