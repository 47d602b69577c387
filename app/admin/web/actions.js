// Buttons that change something: they may ask first, and they tell what came of it.

import {post} from './api.js';
import {h} from './dom.js';
import {capital, number, plural} from './format.js';
import {live, refresh} from './live.js';

export function toast(text, colour = 'green') {
  const element = h(`div.toast.${colour}`, capital(text));
  document.getElementById('toasts').append(element);
  setTimeout(() => element.remove(), colour === 'red' ? 10_000 : 4000);
}

// ask shows a dialog, and resolves to whether the verb was chosen.
export function ask(title, body, verb, danger) {
  const dialog = h('dialog', {'aria-label': title}, h('h2', title), h('div.body', body), h('div.actions',
    h('button.button', {onclick: () => dialog.close()}, verb ? 'Go back' : 'Close'),
    verb && h(`button.button.${danger ? 'destroy' : 'primary'}`, {onclick: () => dialog.close('yes')}, verb)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => dialog.addEventListener('close', () => {
    dialog.remove();
    resolve(dialog.returnValue === 'yes');
  }));
}

const pending = new Set();

// action returns a button, unless access is read-only. run resolves to a message, or to nothing if it was called off.
// Buttons with one key are one element, and so keep the focus.
export function action(label, run, kind = 'plain', key = label) {
  async function onclick({currentTarget: button}) {
    if (pending.has(button)) return;
    pending.add(button);
    document.body.classList.add('working');
    try {
      const message = await run();
      if (message) toast(message);
    } catch (error) {
      toast(error.message, 'red');
    }
    pending.delete(button);
    document.body.classList.toggle('working', pending.size > 0);
    refresh();
  }
  return !live.session.read_only && h(`button.button.${kind}`, {'data-key': key, onclick}, label);
}

// change posts to the API, after the question if there is one.
export function change(label, path, params, message, {question, warning, kind, then} = {}) {
  return action(label, async () => {
    if (question && !await ask(question, warning, question.slice(0, -1), true)) return;
    await post(path, params);
    then?.();
    return message;
  }, kind ?? (question && 'danger'));
}

export const pauseButton = (path, params, name, paused) => action(paused ? 'Resume' : 'Pause', async () => {
  await post(`${path}/${paused ? 'resume' : 'pause'}`, params);
  return `${paused ? 'Resumed' : 'Paused'} ${name}.`;
}, 'plain', 'pause');

const bulkVerbs = {
  retry: ['Retried', 'Each runs again, with all its attempts.'],
  cancel: ['Cancelled', 'Waiting jobs end at once, and running ones are told to stop.'],
  delete: ['Deleted', 'They are removed with their attempts and output. This cannot be undone.'],
};

// bulk counts the jobs that match before it asks.
export function bulk(label, verb, filter) {
  const [past, warning] = bulkVerbs[verb];
  return action(label, async () => {
    const {matched} = await post(`jobs/${verb}-all`, {...filter, dry_run: true});
    if (!matched) return 'No jobs match.';
    const what = `${capital(verb)} ${plural(matched, 'job')}`;
    if (!await ask(`${what}?`, warning, what, verb !== 'retry')) return;
    const tally = await post(`jobs/${verb}-all`, filter);
    const left = tally.matched - tally.changed;
    return `${past} ${plural(tally.changed, 'job')}.${left ? ` ${number(left)} had moved on or were refused.` : ''}`;
  }, verb === 'retry' ? 'plain' : 'danger');
}
