// Draws a run's steps from left to right, each in the column after the last one that it follows.

import {h} from './dom.js';
import {duration, nanos, plural, words} from './format.js';
import {now} from './live.js';
import {href} from './route.js';
import {badge, tone} from './widgets.js';

const width = 176, height = 88, gapX = 32, gapY = 24;

// layOut relies on each step coming after those that it follows.
function layOut(steps) {
  const places = new Map(), columns = [];
  for (const step of steps) {
    const before = step.after.map(name => places.get(name)).filter(Boolean);
    const column = Math.max(-1, ...before.map(place => place.column)) + 1;
    const taken = columns[column] ??= new Set();
    let row = before.length ? Math.min(...before.map(place => place.row)) : 0;
    while (taken.has(row)) row++;
    taken.add(row);
    places.set(step.name, {step, before, column, row, x: column * (width + gapX), y: row * (height + gapY)});
  }
  return [...places.values()];
}

// An edge that skips columns runs between the rows, so that it passes behind no step.
function edge(from, to) {
  const bend = (y0, y1) => `c${gapX / 2} 0 ${gapX / 2} ${y1 - y0} ${gapX} ${y1 - y0}`;
  const start = from.y + height / 2, end = to.y + height / 2, lane = Math.min(from.y, to.y) + height + gapY / 2;
  const way = to.column === from.column + 1 ? bend(start, end) : `${bend(start, lane)}H${to.x - gapX}${bend(lane, end)}`;
  return h(from.step.state === 'succeeded' ? 'path.edge.passed' : 'path.edge', {d: `M${from.x + width} ${start}${way}m-5 -4l5 4l-5 4`});
}

export function describe(step) {
  if (step.kind === 'sleep') return `sleep ${nanos(step.wait_ns)}`;
  if (step.kind === 'signal') return `signal ${step.signal}`;
  if (step.items) return `${step.items.filter(item => item.state === 'succeeded').length} of ${plural(step.items.length, 'item')}`;
  return step.job && step.job !== step.name ? step.job : step.kind;
}

export const took = step => step.started && duration(Math.max(0, (step.ended ? Date.parse(step.ended) : now()) - Date.parse(step.started)));

// Of a list's undos, the first of these states that any has is the list's.
const undoWords = {failed: ['failed', 'undo failed'], running: ['undoing'], settling: ['undoing'], succeeded: ['undone']};

export function undoBadge(step) {
  const states = [step, ...step.items ?? []].map(part => part.undo?.state);
  const state = Object.keys(undoWords).find(name => states.includes(name));
  return state && badge(...undoWords[state]);
}

export const stepState = step => step.state === 'running' && ['sleep', 'signal'].includes(step.kind) ? 'waiting' : step.state;

function box({step, x, y}) {
  const state = stepState(step);
  const attributes = {
    'data-key': step.name, 'data-state': state, title: step.name, href: step.job_id && href('job', {id: step.job_id}),
    style: {left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px`},
  };
  return h(`${step.job_id ? 'a' : 'div'}.step.${tone(state)}`, attributes,
    h('strong', step.name), h('small', [describe(step), took(step)].filter(Boolean).join(' · ')), h('div', h('span.state', words(state)), undoBadge(step)));
}

export function graph(steps) {
  const places = layOut(steps);
  const size = {width: Math.max(...places.map(place => place.x)) + width, height: Math.max(...places.map(place => place.y)) + height};
  return h('div.graph', {tabindex: 0, role: 'group', 'aria-label': 'The graph of steps'},
    h('div', {style: {width: `${size.width}px`, height: `${size.height}px`}},
      h('svg', {...size, 'aria-hidden': 'true'}, places.map(to => to.before.map(from => edge(from, to)))), places.map(box)));
}
