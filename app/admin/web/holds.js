// Tables of keys, holders and waiters.

import {action, ask} from './actions.js';
import {post} from './api.js';
import {h} from './dom.js';
import {nanos, number} from './format.js';
import {badge, jobLink, keyLinks, link, meter, muted, none, table, titled} from './widgets.js';

const name = party => party.job_id ? jobLink(party.job_id, party.job_kind) : party.label || 'a caller';

const who = party => titled(name(party), h('code', party.job_id ?? party.id));

const mode = party => party.permits ? `1 of ${party.permits} permits` : party.mode;

const revoke = (key, holder) => action('Revoke', async () => {
  const warning = [
    h('p', h('strong', holder.label || 'A caller'), holder.node ? ` on ${holder.node}` : '', ' holds ', h('code', key), '.'),
    h('p', holder.kept ? 'The hold ends at once.' : 'The hold is renewed no more, and its keys are free once it is released or its lease ends. ' +
      'Work that ignores its cancelled context may then run beside the next holder.'),
  ];
  if (!await ask('Revoke this hold?', warning, 'Revoke', true)) return;
  const {revoked} = await post('locks/revoke', {key, hold: holder.id});
  return revoked ? 'Revoked the hold.' : 'The hold had already ended.';
}, 'danger');

export const holderTable = (key, holders) => table(holders, holder => holder.id, [
  ['Holder', who],
  ['Mode', holder => [mode(holder), holder.kept && muted(', kept'), holder.depth > 1 && muted(`, depth ${holder.depth}`)]],
  ['Node', holder => holder.node ?? none()],
  ['Token', holder => h('code', holder.token)],
  ['Held for', holder => nanos(holder.age_ns), 'num'],
  ['Lease left', holder => nanos(holder.lease_left_ns), 'num'],
  ['Actions', holder => holder.revoked ? badge('revoked') : revoke(key, holder), 'do'],
]);

export const waiterTable = waiters => table(waiters, waiter => waiter.id, [
  ['Waiter', (waiter, i) => h('div.ranked', h('span.count', i + 1), who(waiter))],
  ['Mode', waiter => [mode(waiter), waiter.nested && muted(', nested')]],
  ['Wants', waiter => keyLinks(waiter.keys ?? [], 3)],
  ['Queue or node', waiter => waiter.queue ?? waiter.node],
  ['Waiting for', waiter => nanos(waiter.age_ns), 'num'],
]);

function holders({holders: [first], holding, starts}) {
  if (!first) return muted(starts ? `${number(starts)} recent starts` : 'nobody');
  return [name(first), holding > 1 && muted(` and ${number(holding - 1)} more`), first.revoked && [' ', badge('revoked')]];
}

export function keyTable(keys, brief) {
  const most = Math.max(...keys.map(state => state.waiting));
  const ofFirst = cell => state => state.holders.length ? cell(state.holders[0], state) : none();
  return table(keys, state => state.key, [
    ['Key', ({key}) => h('strong.key', link('lock', {key}, h('code', key)))],
    ['Waiters', state => state.waiting ? h('span.amber', meter(state.waiting, most, number(state.waiting))) : none()],
    ['Held by', holders],
    !brief && ['Mode', ofFirst(mode)],
    !brief && ['Node', ofFirst(holder => holder.node ?? none())],
    ['Held for', ofFirst(holder => nanos(holder.age_ns)), 'num'],
    !brief && ['Actions', ({key, holding, holders: [first]}) => holding === 1 && !first.revoked && revoke(key, first), 'do'],
  ].filter(Boolean));
}
