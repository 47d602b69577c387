// Shows the page that the address names, and keeps it fresh.
// A page is a module with its section, load(params) and view(data, params).

import {render} from './dom.js';
import {capital} from './format.js';
import {showKeys} from './keyboard.js';
import {live, update} from './live.js';
import * as dead from './pages/dead.js';
import * as job from './pages/job.js';
import * as jobs from './pages/jobs.js';
import * as lock from './pages/lock.js';
import * as locks from './pages/locks.js';
import * as nodes from './pages/nodes.js';
import * as overview from './pages/overview.js';
import * as queues from './pages/queues.js';
import * as run from './pages/run.js';
import * as schedule from './pages/schedule.js';
import * as schedules from './pages/schedules.js';
import * as workflows from './pages/workflows.js';
import {current} from './route.js';
import {sidebar} from './sidebar.js';
import {signIn} from './signin.js';
import {card, empty, heading, notice} from './widgets.js';

const pages = new Map(Object.entries({dead, job, jobs, lock, locks, nodes, overview, queues, run, schedule, schedules, workflows}));
const [side, banner, main] = ['sidebar', 'banner', 'page'].map(id => document.getElementById(id));

let latest = 0, timer, shown = {};

async function show() {
  clearTimeout(timer);
  const turn = ++latest, began = performance.now();
  const {page: name, params} = current(), page = pages.get(name);
  let data, failure;
  try {
    [data] = await Promise.all([page?.load(params), update()]);
  } catch (error) {
    failure = error;
  }
  if (turn !== latest) return;

  document.body.classList.toggle('signed-out', failure?.status === 401);
  if (failure?.status === 401) {
    live.session = null;
    shown = {};
    render(banner);
    render(main, signIn());
    main.querySelector('input').focus();
    return;
  }
  // A slow search is repeated less often, to spare Redis.
  timer = setTimeout(poll, Math.min(30_000, Math.max(2000, 10 * (performance.now() - began))));
  const outage = failure && ![400, 404].includes(failure.status);
  render(side, sidebar(page?.section, outage, showKeys));
  render(banner, outage && notice('red', capital(failure.message), shown.hash === location.hash && ' What you see may be out of date.'));
  if (outage && shown.hash === location.hash) return;
  if (failure || !page) draw('problem', problem(failure, outage));
  else draw([name, params.id, params.key, params.name, params.cursor].join(), page.view(data, params));
}

const problem = (failure, outage) => [
  heading(outage ? 'Unavailable' : failure?.status === 400 ? 'Bad address' : 'Not found'),
  card('', empty('dead', outage ? 'Trying again…' : capital(failure?.message ?? 'There is no such page.'))),
];

// draw starts afresh for another subject, and else changes only what differs.
function draw(subject, content) {
  if (subject !== shown.subject) {
    main.replaceChildren();
    scrollTo(0, 0);
    main.focus({preventScroll: true});
  }
  render(main, content);
  shown = {subject, hash: location.hash};
}

function poll() {
  if (!live.paused && !document.hidden) show();
}

addEventListener('hashchange', show);
addEventListener('refresh', show);
document.addEventListener('visibilitychange', poll);
show();
