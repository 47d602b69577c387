import {h} from './dom.js';

const ring = 'M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0';

const paths = {
  overview: 'M3 12h4l3-7 4 14 3-7h4',
  locks: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3',
  jobs: 'M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1',
  queues: 'M12 4l9 4.5-9 4.5-9-4.5zM3 12.5l9 4.5 9-4.5M3 16.5l9 4.5 9-4.5',
  dead: 'M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1',
  schedules: `${ring}M12 7v5l3 2`,
  workflows: 'M3 9.5h5v5H3zM16 4h5v5h-5zM16 15h5v5h-5zM8 12h4M16 6.5h-4v11h4',
  nodes: 'M4 4h16v7H4zM4 13h16v7H4zM7.5 7.5h.1M7.5 16.5h.1',
  theme: 'M20 14.5A8.5 8.5 0 1 1 9.5 4a7 7 0 0 0 10.5 10.5z',
  keys: 'M3 7h18v11H3zM7 11h.1M12 11h.1M17 11h.1M8 14.5h8',
  out: 'M10 4H5v16h5M15 8l4 4-4 4M19 12H9',
  fine: `${ring}M8 12.5l3 3 5-6`,
};

export const icon = name => h('svg.icon', {viewBox: '0 0 24 24', 'aria-hidden': 'true'}, h('path', {d: paths[name]}));
