// What every page shares: the session, the queues, Redis's clock and the charts' samples.

import {get} from './api.js';

export const chartSpan = 5 * 60_000;

export const live = {session: null, queues: [], samples: [], skew: 0, paused: false};

export const now = () => Date.now() + live.skew;

export const sum = (list, value) => list.reduce((total, item) => total + (value(item) ?? 0), 0);

// countOf adds up the jobs in a state over some queues or kinds.
export const countOf = (state, list = live.queues) => sum(list, item => item.counts[state]);

export async function update() {
  live.session ??= await get('session');
  const overview = await get('queues');
  const time = Date.parse(overview.now);
  live.queues = overview.queues;
  live.skew = time - Date.now();
  if (Math.abs(time - (live.samples.at(-1)?.time ?? 0)) < 1500) return; // too short to give a fair rate
  const ended = state => sum(live.queues, queue => queue.totals[state]);
  live.samples = live.samples.filter(sample => sample.time > time - chartSpan && sample.time < time);
  live.samples.push({
    time, queued: countOf('queued'), parked: countOf('parked'), delayed: countOf('delayed'),
    succeeded: ended('succeeded'), dead: ended('dead'), other: sum(['rejected', 'cancelled', 'skipped', 'expired'], ended),
  });
}

// refresh has the page load its data again at once.
export const refresh = () => dispatchEvent(new Event('refresh'));
