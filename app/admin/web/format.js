// Turns numbers, durations and times into words.

export const number = (n = 0) => n.toLocaleString('en', {maximumFractionDigits: n < 100 ? 1 : 0});

export const compact = n => n.toLocaleString('en', {notation: 'compact', maximumFractionDigits: 1});

export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const words = name => name.replaceAll('_', ' ');

export const capital = text => text[0].toUpperCase() + text.slice(1);

export function duration(ms) {
  if (ms > 0 && ms < 1) return `${Math.ceil(ms * 1000)}µs`;
  if (ms < 1000) return `${ms < 10 ? number(ms) : Math.floor(ms)}ms`;
  if (ms < 10_000) return `${number(ms / 1000)}s`;
  const units = [['d', 86_400_000], ['h', 3_600_000], ['m', 60_000], ['s', 1000]];
  const i = units.findIndex(([, size]) => ms >= size);
  const [[name, size], next] = [units[i], units[i + 1]];
  const rest = next ? Math.floor(ms % size / next[1]) : 0;
  return Math.floor(ms / size) + name + (rest ? ` ${rest}${next[0]}` : '');
}

export const nanos = ns => duration(ns / 1e6);

export function relative(ms) {
  if (Math.abs(ms) < 1000) return 'now';
  const text = duration(Math.round(Math.abs(ms) / 1000) * 1000);
  return ms < 0 ? `${text} ago` : `in ${text}`;
}

// stamp shows an RFC 3339 time in the zone that it is written in.
export const stamp = time => time.replace('T', ' ').replace(/(\.\d+)?(Z|[+-][\d:]+)$/, (_, __, zone) => zone === 'Z' ? ' UTC' : ` ${zone}`);
