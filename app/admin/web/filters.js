// Controls that narrow a list or page through it, by changing the address.

import {h} from './dom.js';
import {capital, compact, words} from './format.js';
import {current, refined} from './route.js';

let typing;

export function searchBox(name, hint) {
  const oninput = ({target}) => {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && location.replace(refined({[name]: target.value.trim()})), 250);
  };
  const value = current().params[name] ?? '';
  return h('input', {type: 'search', value, placeholder: hint, 'aria-label': hint, maxlength: 256, spellcheck: 'false', autocapitalize: 'off', oninput});
}

export function choice(name, all, values) {
  const chosen = current().params[name];
  const options = [...new Set([...values, chosen].filter(Boolean))].sort();
  return h('select', {'data-key': name, 'aria-label': capital(name), onchange: ({target}) => location.assign(refined({[name]: target.value}))},
    h('option', {value: ''}, all), options.map(value => h('option', {value, selected: value === chosen}, value)));
}

export function stateTabs(states, count) {
  const chosen = current().params.state ?? '';
  return h('nav.tabs', {'aria-label': 'State'}, ['', ...states].map(state =>
    h('a', {href: refined({state}), 'aria-current': state === chosen && 'true'},
      capital(words(state || 'all')), count?.(state) ? h('span.count', compact(count(state))) : null)));
}

export function pager(next, summary) {
  const {cursor} = current().params;
  return Boolean(next || cursor || summary) && h('footer.pager', h('span.muted', summary),
    h('div.actions', cursor && h('a.button', {href: refined({})}, 'First page'), next && h('a.button', {href: refined({cursor: next})}, 'Next page')));
}

// unsearched is the title of an empty page that is not the last.
export const unsearched = page => page.next && 'No match so far: the next page searches on';
