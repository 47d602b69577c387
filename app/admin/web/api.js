// Calls the admin API, by paths relative to the page.

export function query(params = {}) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
  return text && '?' + text;
}

export async function request(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error('The server does not answer.')));
  const text = await response.text();
  if (response.ok) return text;
  const isJSON = response.headers.get('Content-Type') === 'application/json';
  throw Object.assign(new Error(isJSON ? JSON.parse(text).error : `The server answered ${response.status}.`), {status: response.status});
}

export const get = async (path, params) => JSON.parse(await request('api/' + path + query(params)));

export const post = async (path, params, body) => JSON.parse(await request('api/' + path + query(params), {method: 'POST', body}));

// getExact is get with a second copy, for display, whose numbers keep every digit.
export async function getExact(path, params) {
  const text = await request('api/' + path + query(params));
  const exact = JSON.parse(text, (_, value, context) => typeof value === 'number' && context ? JSON.rawJSON(context.source) : value);
  return {...JSON.parse(text), exact};
}

// search goes on through a few empty pages, which a rare match among many gives.
export async function search(path, params, field) {
  let page = await get(path, params);
  for (let tries = 1; tries < 5 && page.next && !page[field].length; tries++) {
    page = await get(path, {...params, cursor: page.next});
  }
  return page;
}
