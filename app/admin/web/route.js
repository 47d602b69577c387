// The page and its parameters stand in the fragment, so the dashboard need not know its prefix.

import {query} from './api.js';

export const href = (page, params) => `#/${page}${query(params)}`;

export function current() {
  const [, page, params] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  return {page: page || 'overview', params: Object.fromEntries(new URLSearchParams(params))};
}

export function go(page, params) {
  location.hash = href(page, params);
}

// refined returns the first page of this list with some parameters changed.
export function refined(changes) {
  const {page, params} = current();
  return href(page, {...params, cursor: '', ...changes});
}
