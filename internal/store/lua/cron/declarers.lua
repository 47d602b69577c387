-- Which nodes declare a schedule. Its owners are ',<node>=<digest>' for each, the
-- latest last, and the latest that lives decides its terms.
--
-- SCHEDULES has 'nodes': '<epoch>', then ' <node>=<deadline>' for each scheduler.
-- The epoch changes when a declaration may have ended. Every node then declares
-- its schedules again, so that the terms of those who remain take over.

local rows, setRow = schedules.rows, schedules.setRow
local epoch, deadlines
fresh(function() deadlines = nil end)

-- leases returns the deadlines by node.
local function leases()
  if not deadlines then
    epoch, deadlines = match(rows.nodes or '', '^%d+'), {}
    for node, deadline in gmatch(rows.nodes or '', ' ([^ =]+)=(%d+)') do deadlines[node] = tonumber(deadline) end
  end
  return deadlines
end

local function save(changed)
  local fields = {}
  for node, deadline in pairs(leases()) do fields[#fields + 1] = format('%s=%d', node, deadline) end
  if changed or not epoch then epoch = stamp() end
  setRow('nodes', epoch .. ' ' .. concat(fields, ' '))
end

-- beat renews a node's lease, drops those that have lapsed, and returns the epoch.
function declarers.beat(node, lease)
  local left, lapsed = (leases()[node] or 0) - now, false
  for other, deadline in pairs(leases()) do
    if deadline <= now then leases()[other], lapsed = nil, true end
  end
  if lapsed or left < lease * 2 / 3 or left > lease then
    leases()[node] = now + lease
    save(lapsed)
  end
  return epoch
end

-- live returns the owners that live, leaving one node out if it is named.
function declarers.live(s, except)
  local live = ''
  for owner, node in gmatch(s.owners, '(,([^=]+)=[^,]+)') do
    if (leases()[node] or 0) > now and node ~= except then live = live .. owner end
  end
  return live
end

-- retired tells whether no live node declares a declared schedule. While no node
-- lives at all, that is downtime.
function declarers.retired(s)
  if s.owners == '-' or declarers.live(s) ~= '' then return false end
  for _, deadline in pairs(leases()) do
    if deadline > now then return true end
  end
  return sub(s.mode, -1) == '!'
end

declarers.declare = {width = 4, want = schedules.want}
function declarers.declare.run(name, node, terms, job)
  local s = schedules.load(name) or schedules.create(name)
  local digest, owners, mode, old = match(terms, '^%S+'), s.owners, s.mode, s.terms
  local own = ',' .. node .. '=' .. digest
  s.owners = declarers.live(s)
  if not find(s.owners, own, 1, true) then s.owners = declarers.live(s, node) .. own end
  s.mode = match(mode, '%a+')
  if match(s.owners, '[^=]+$') == digest then schedules.define(s, terms, job) end
  if s.terms ~= old or s.mode ~= mode then
    schedules.replan(s)
  elseif s.owners ~= owners then
    schedules.save(s)
  end
end

-- withdraw ends a node's declaration, and erases the schedule if it was the last.
declarers.withdraw = schedules.operation(2, function(s, node)
  if not find(s.owners, ',' .. node .. '=', 1, true) then return end
  s.owners = declarers.live(s, node)
  if s.owners == '' then return schedules.erase(s) end
  schedules.save(s)
  if match(s.owners, '[^=]+$') ~= s.digest then save(true) end
end)

-- leave ends a node's lease.
declarers.leave = {width = 1}
function declarers.leave.run(node)
  leases()[node] = nil
  save(true)
end
