import {change} from '../actions.js';
import {get, getExact} from '../api.js';
import {h} from '../dom.js';
import {nanos, stamp} from '../format.js';
import {holderTable, waiterTable} from '../holds.js';
import {go} from '../route.js';
import {badge, card, empty, facts, heading, json, keyLink, keyLinks, link, muted, tone, when} from '../widgets.js';
import {allowed, jobBadge} from './jobs.js';

export const section = 'jobs';

export async function load({id}) {
  const [job, {reasons}] = await Promise.all([getExact('jobs/show', {id}), get('jobs/why', {id})]);
  const stuck = reasons.find(reason => reason.code === 'stuck');
  if (stuck && job.keys) { // so that its own hold can be revoked from here
    const {key, holders} = await get('locks/show', {key: job.keys[0]});
    Object.assign(stuck, {key, holders: holders.filter(holder => holder.job_id === id)});
  }
  return {job, reasons};
}

const reasonTones = {running: 'blue', next: 'green', delayed: 'teal', stuck: 'red', node_gone: 'red', no_worker: 'red'};

const reason = ({code, text, key, holders, ahead}) => h('div.reason',
  h(`p.${reasonTones[code] ?? 'amber'}`, h('span', text), key && keyLink(key)),
  holders?.length > 0 && holderTable(key, holders),
  ahead?.length > 0 && waiterTable(ahead));

const phases = [['queue_wait_ns', 'queued', 'violet'], ['lock_wait_ns', 'waited for keys', 'amber'], ['run_time_ns', 'ran', 'blue']];

const colourCodes = /\x1b\[[\d;]*m/g;

function attempt(report, result, isLatest) {
  const spent = phases.filter(([field]) => report[field] > 0);
  return h(`li.${tone(report.outcome)}`, {'data-key': `${report.attempt} ${report.started}`},
    h('header', h('strong', report.attempt ? `Attempt ${report.attempt}` : 'Ended'), badge(report.outcome),
      report.node && muted('on ', report.node), report.started && when(report.started)),
    spent.length > 0 && [
      h('div.phases', spent.map(([field, , colour]) => h(`span.${colour}`, {style: {'flex-grow': report[field]}}))),
      h('div.legend', spent.map(([field, label, colour]) => h(`span.${colour}`, label, h('strong', nanos(report[field]))))),
    ],
    report.error && h('pre.error', {tabindex: 0}, report.error),
    report.output && h('details', {open: isLatest}, h('summary', 'Output'),
      h('pre.output', {tabindex: 0}, report.output.replace(colourCodes, '').replaceAll(/\r\n?/g, '\n'))),
    result !== undefined && result !== null && h('details', {open: true}, h('summary', 'Result'), json(result)));
}

function timeline(job) {
  const entries = job.reports.map((report, i) => attempt(report, job.exact.reports[i].result, i === job.reports.length - 1));
  if (job.state === 'running') {
    entries.push(h('li.blue', h('header', h('strong', `Attempt ${job.failures + 1}`), jobBadge(job), job.node && muted('on ', job.node), when(job.since))));
  }
  return entries.length ? h('ol.timeline', entries.reverse()) : empty('schedules', 'It has not started yet');
}

function origin({id, queue, parent = ''}) {
  const schedule = parent.match(/^ticks:(.*)/)?.[1];
  const run = queue === 'workflows' ? id : parent.match(/^steps:[^:]*:(.*)/)?.[1];
  return {Schedule: schedule && link('schedule', {name: schedule}, schedule), Run: run && link('run', {id: run}, h('code', run))};
}

const buttons = ({id, state, parent}) => [
  allowed.retry.includes(state) && !parent?.startsWith('steps:') &&
    change(state === 'delayed' ? 'Run now' : 'Retry', 'jobs/retry', {id}, 'The job is back in line.', {kind: 'primary'}),
  allowed.cancel.includes(state) && change('Cancel', 'jobs/cancel', {id}, state === 'running' ? 'Told the job to stop.' : 'Cancelled the job.',
    {question: 'Cancel job?', warning: 'A waiting job ends at once. A running one is told to stop, and may still succeed.'}),
  allowed.delete.includes(state) && change('Delete', 'jobs/delete', {id}, 'Deleted the job.',
    {question: 'Delete job?', warning: 'It is removed with its attempts and output. This cannot be undone.', then: () => go('jobs')}),
];

export const view = ({job, reasons}) => [
  heading(job.kind, {back: ['jobs', 'Jobs'], state: jobBadge(job), note: h('code', job.id), actions: buttons(job)}),
  reasons[0].code !== 'ended' && card(job.state === 'running' ? 'What it is doing' : 'Why it waits', reasons.map(reason)),
  h('div.split',
    card('Attempts', timeline(job)),
    h('div.stack',
      card('Details', facts({
        Queue: link('jobs', {queue: job.queue}, job.queue), Priority: job.priority, Keys: job.keys && keyLinks(job.keys, 20),
        Enqueued: when(job.enqueued), Due: job.due && when(job.due), 'Starts by': job.deadline && when(job.deadline), Tick: job.tick && stamp(job.tick),
        Failures: job.failures, Crashes: job.crashes, 'Unique key': job.unique && h('code', job.unique), ...origin(job),
      })),
      card('Arguments', json(job.exact.args)))),
];
