-- Who waits for a key. A waiter is a record in WAITERS:
--   <ticket> <role> <lane> <rank> <deadline> <passes> <label> <request>
-- role: direct   a caller, who is handed the keys
--       part     one partition of a caller's request, told to try again
--       job      a parked job, which is offered to workers
--       asleep   a parked job that keeps its place but cannot run yet
--       remote   the keys here of a job that lives in another partition
-- lane: a job's <queue>/<kind>, or - for callers.
-- deadline: when a caller's lease ends; for a job, when others may pass it, or 0.
--
-- A key has a line for each class (s: shared, x: other), nesting (n or o) and
-- lane, so that whoever can be next is at the head of one. LINES has the members
-- '<key> <line> <ticket> <waiter>', and the key's row the entries '\n+<line> <length>'.
-- A job that waits with no keys here is in LINES under the key -, for lists to find.

local records, setRecord, wantRecord = hash(WAITERS)
local members = sorted.open(LINES)
local waiters, heads, resized = {}, {}, {}
fresh(function()
  if next(waiters) or next(heads) then waiters, heads, resized = {}, {}, {} end
end)

lines.want = wantRecord

function lines.waiter(id)
  local waiter = waiters[id]
  if waiter == nil and records[id] then
    local ticket, role, lane, rank, deadline, passes, label, request =
      match(records[id], '^(%d+) (%S+) (%S+) (%S+) (%d+) (%d+) (%S+) (.*)')
    waiter = {
      id = id, ticket = ticket, role = role, lane = lane, rank = rank,
      deadline = tonumber(deadline), passes = passes, label = label, request = request,
    }
    waiters[id] = waiter
  end
  return waiter
end

function lines.save(w)
  setRecord(w.id, w.ticket .. ' ' .. w.role .. ' ' .. w.lane .. ' ' .. w.rank .. ' ' .. format('%d', w.deadline)
    .. ' ' .. w.passes .. ' ' .. w.label .. ' ' .. w.request)
end

-- resize changes the length of a line, and tells whether the key has any left.
local function resize(key, line, change)
  local row, entry = locks[key] or '', '\n+' .. line .. ' '
  local from, to = find(row, entry, 1, true)
  if from then
    local length, rest = match(row, '^(%d+)(.*)', to + 1)
    length = length + change
    row = sub(row, 1, from - 1) .. (length > 0 and entry .. format('%d', length) or '') .. rest
  elseif change > 0 then
    row = row .. entry .. '1'
  end
  setLock(key, row ~= '' and row)
  resized[key] = true
  return find(row, '\n+', 1, true)
end

local function lineOf(waiter, request, mode)
  return (mode == 's' and 's' or 'x') .. (request.pass and 'n' or 'o') .. waiter.lane
end

local function keyless(waiter) return '- xo' .. waiter.lane .. ' ' .. waiter.ticket .. ' ' .. waiter.id end

function lines.join(waiter)
  waiters[waiter.id] = waiter
  lines.save(waiter)
  local request = parse(waiter.request)
  if not request[1] then members.add(keyless(waiter)) end
  for i = 1, #request, 2 do
    local key, line = request[i + 1], lineOf(waiter, request, request[i])
    local prefix = key .. ' ' .. line
    members.add(prefix .. ' ' .. waiter.ticket .. ' ' .. waiter.id)
    resize(key, line, 1)
    if not heads[prefix] or waiter.ticket <= heads[prefix].ticket then heads[prefix] = nil end
  end
end

function lines.leave(waiter)
  if waiter.lane ~= '-' then offers.withdraw(waiter) end
  waiters[waiter.id] = false
  setRecord(waiter.id, false)
  local request = parse(waiter.request)
  if not request[1] then members.remove(keyless(waiter)) end
  for i = 1, #request, 2 do
    local key, line = request[i + 1], lineOf(waiter, request, request[i])
    local prefix = key .. ' ' .. line
    members.remove(prefix .. ' ' .. waiter.ticket .. ' ' .. waiter.id)
    heads[prefix] = nil
    if resize(key, line, -1) then turns.stir(key, request[i] ~= 's') end
  end
end

-- first returns the first waiter of a line from a bound on ('[<ticket>' or
-- '(<ticket> <waiter>'). It drops callers whose lease has ended, while the budget lasts.
function lines.first(key, line, bound)
  local prefix = key .. ' ' .. line
  local from = sub(bound, 1, 1) .. prefix .. ' ' .. sub(bound, 2)
  while true do
    local member = members.range(from, '(' .. prefix .. '!', '1')[1]
    if not member then return end
    local waiter = lines.waiter(match(member, '^%d+ (%S+)', #prefix + 2))
    if waiter.lane ~= '-' or waiter.deadline > now or budget <= 0 then return waiter end
    budget = budget - 1
    lines.leave(waiter)
  end
end

function lines.head(key, line)
  local prefix = key .. ' ' .. line
  heads[prefix] = heads[prefix] or lines.first(key, line, '[')
  return heads[prefix]
end

-- CROWDS ranks the keys by their number of waiters, for operators.
local crowds = sorted.open(CROWDS)
flushes[#flushes + 1] = function()
  for key in next, resized do
    local total = 0
    for length in gmatch(locks[key] or '', '\n%+%S+ (%d+)') do total = total + length end
    if total > 0 then crowds.add(key, format('%d', total)) else crowds.remove(key) end
  end
end
