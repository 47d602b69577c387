// A line chart over the last few minutes. The drawing stretches, and its labels are plain text beside it.

import {h, render} from './dom.js';
import {compact, number, relative} from './format.js';
import {chartSpan} from './live.js';

// ceiling returns a round number that halves well, and is not below n.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return unit * [2, 3, 4, 5, 6, 8, 10].find(step => step * unit >= n);
}

// chart draws series, as [field, label, colour], of points that each have a time.
export function chart(title, points, series) {
  const last = points.at(-1);
  const span = Math.min(chartSpan, Math.max(30_000, last ? last.time - points[0].time : 0));
  const top = ceiling(Math.max(0, ...points.flatMap(point => series.map(([field]) => point[field]))));
  const x = point => 100 - 100 * (last.time - point.time) / span;

  function line([field, , colour]) {
    const d = 'M' + points.map(point => `${x(point).toFixed(2)} ${(100 - 100 * point[field] / top).toFixed(2)}`).join('L');
    return [h(`path.area.${colour}`, {d: `${d}V100H${x(points[0]).toFixed(2)}z`}), h(`path.line.${colour}`, {d})];
  }

  const legend = point => series.map(([field, label, colour]) => h(`span.${colour}`, label, h('strong', point ? number(point[field]) : '–')));

  function onpointermove({currentTarget: plot, clientX}) {
    if (!last) return;
    const box = plot.getBoundingClientRect();
    const distance = point => Math.abs(x(point) - 100 * (clientX - box.left) / box.width);
    const nearest = points.reduce((a, b) => distance(a) < distance(b) ? a : b);
    plot.style.setProperty('--at', `${x(nearest)}%`);
    render(plot.nextSibling.nextSibling, legend(nearest));
  }

  return h('figure.chart',
    h('div.levels', [top, top / 2, 0].map(level => h('span', compact(level)))),
    h('div.plot', {onpointermove, onpointerleave: ({currentTarget: plot}) => render(plot.nextSibling.nextSibling, legend(last))},
      h('svg', {viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title},
        [0, 50, 100].map(y => h('line', {x1: 0, x2: 100, y1: y, y2: y})), points.length > 1 && series.toReversed().map(line)),
      points.length < 2 && h('p', 'Collecting…')),
    h('div.times', [span, span / 2, 0].map(ago => h('span', relative(-ago)))),
    h('figcaption', legend(last)));
}
