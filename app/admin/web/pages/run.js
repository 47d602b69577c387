import {action, ask, change} from '../actions.js';
import {getExact, post} from '../api.js';
import {h} from '../dom.js';
import {number} from '../format.js';
import {describe, graph, stepState, took, undoBadge} from '../graph.js';
import {go} from '../route.js';
import {badge, card, empty, facts, heading, jobLink, json, keyLinks, muted, none, notice, table, titled, when} from '../widgets.js';

export const section = 'workflows';

export const load = ({id}) => getExact('workflows/show', {id});

const most = 500;

const sendSignal = (id, signal) => action('Send signal', async () => {
  const payload = h('textarea', {rows: 4, placeholder: 'null', spellcheck: 'false'});
  if (!await ask(`Send ${signal}`, h('label', 'Payload, as JSON', payload), 'Send')) return;
  await post('workflows/signal', {id, signal}, payload.value.trim());
  return `Sent ${signal}.`;
});

function undo(step) {
  if (!step.undo) return none();
  const {job, job_id: id} = step.undo;
  return h('span.chips', id ? jobLink(id, job) : muted(job), undoBadge(step));
}

const stepTable = (run, steps) => table(steps, step => step.name, [
  ['Step', step => titled(step.job_id ? jobLink(step.job_id, step.name) : step.name, describe(step))],
  ['State', step => badge(stepState(step))],
  ['Undo', undo],
  ['Time', step => took(step) ?? none(), 'num'],
  ['Actions', step => run.state === 'running' && step.signal && !step.signalled && sendSignal(run.id, step.signal), 'do'],
]);

const buttons = ({id, state}) => [
  !['waiting', 'running', 'undoing', 'succeeded'].includes(state) &&
    change(state === 'stuck' ? 'Retry the undo' : 'Retry', 'workflows/retry', {id}, 'The run goes on.', {kind: 'primary'}),
  ['waiting', 'running'].includes(state) && change('Cancel', 'workflows/cancel', {id}, 'Told the run to stop.',
    {question: 'Cancel run?', warning: 'Its jobs are cancelled, and its finished steps are undone.'}),
  !['running', 'undoing'].includes(state) && change('Delete', 'workflows/delete', {id}, 'Deleted the run.',
    {question: 'Delete run?', warning: 'It is removed and its keys are freed. What has not been undone stays done.', then: () => go('workflows')}),
];

export function view(run) {
  const steps = run.steps.flatMap(step => [step, ...step.items ?? []]);
  return [
    heading(run.workflow, {back: ['workflows', 'Workflows'], state: badge(run.state), note: h('code', run.id), actions: buttons(run)}),
    run.error && notice('red', run.error),
    card('', steps.length ? graph(run.steps) : empty('workflows', 'It has not begun', jobLink(run.id, 'See why'))),
    h('div.split',
      steps.length > 0 && card('Steps', stepTable(run, steps.slice(0, most)),
        muted(steps.length > most ? `the first ${most} of ${number(steps.length)}` : `${run.done} of ${run.total} succeeded`)),
      h('div.stack',
        card('Details', facts({
          Enqueued: when(run.enqueued), Started: run.started && when(run.started), Ended: run.ended && when(run.ended),
          Retries: run.retries, Keys: run.keys && keyLinks(run.keys, 20), Job: jobLink(run.id),
        })),
        card('Input', json(run.exact.input)),
        (run.result ?? null) !== null && card('Result', json(run.exact.result)))),
  ];
}
