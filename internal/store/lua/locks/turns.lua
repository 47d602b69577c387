-- Moves the lines on. Whatever may have unblocked a key stirs it, and settle
-- then gives each waiter its turn, oldest first. Callers look after themselves
-- by polling; for jobs, ALARMS says when to stir a key again.

local alarms = sorted.open(ALARMS)
local work, first, wide, alarmed = {}, 1, {}, {}
fresh(function()
  if work[1] then work, first, wide = {}, 1, {} end
  if next(alarmed) then alarmed = {} end
end)

-- stir notes that a key's waiters may go on; shared ones only if all is set.
function turns.stir(key, all)
  if wide[key] == nil then work[#work + 1] = key end
  wide[key] = wide[key] or all or false
  stirred = true
end

-- alarm has '<key>', or '<key> <ticket>' to go on from there, stirred at a time.
function turns.alarm(what, time)
  if time >= (alarmed[what] or math.huge) then return end
  alarmed[what] = time
  call('ZADD', ALARMS, 'LT', format('%d', time), what)
  bells.remind(time)
end

-- consider gives a waiter its turn if nothing is in its way.
function turns.consider(waiter)
  local caller = waiter.lane == '-'
  if caller and waiter.deadline <= now or not caller and waiter.deadline > 0 then return end
  local request = parse(waiter.request)
  local key, till = rules.obstacle(request, waiter.ticket, waiter.lane)
  if not caller then
    if key then turns.alarm(key, till) else offers.make(waiter) end
  elseif not key and waiter.role == 'direct' then
    local token, deadline = stamp(), format('%d', waiter.deadline)
    lines.leave(waiter)
    holders.grant(waiter.id, request, token, deadline, waiter.label)
    bells.tell(waiter.id, waiter.id .. ' ' .. token .. ' ' .. deadline)
  elseif not key or till < now + 1000 then
    bells.tell(waiter.id, waiter.id)
  end
end

-- shut tells whether an exclusive holder keeps everyone off a key for some time.
local function shut(key, line)
  local deadline = tonumber(match(locks[key] or '', '^\n[^+]%S* x %d+ (%d+) %d') or '')
  if not deadline or deadline < now + 1000 then return false end
  if sub(line, 3) ~= '-' then turns.alarm(key, deadline) end
  return true
end

-- passable tells whether those behind a waiter may go on although it has not.
-- That is so for shared and nested waiters, unless this very key is in the way.
local function passable(key, line, waiter)
  local kind, row = sub(line, 1, 2), locks[key] or ''
  if kind == 'xo' then return false end
  if kind ~= 'so' and find(row, ' kept ', 1, true) then return true end -- someone may have a pass
  local request, mode = parse(waiter.request), nil
  for i = 1, #request, 2 do
    if request[i + 1] == key then mode = request[i] end
  end
  if mode == 'x' or tonumber(mode) then mode = '999999999' end -- those behind may allow more permits
  local till = holders.blocker(row, mode) or kind == 'so' and rules.earlier(key, mode, waiter.ticket, waiter.lane)
  if till and waiter.lane ~= '-' then turns.alarm(key, till) end
  return not till
end

local function advance(key, all, ticket)
  local fronts = {}
  for line in gmatch(locks[key] or '', all and '\n%+(%S+)' or '\n%+(x%S+)') do
    if not shut(key, line) then
      fronts[line] = (ticket == '' or sub(line, 1, 2) == 'xo') and lines.head(key, line)
        or lines.first(key, line, '[' .. ticket)
    end
  end
  while true do
    local line, waiter
    for name, front in pairs(fronts) do
      if not waiter or front.ticket < waiter.ticket then line, waiter = name, front end
    end
    if not waiter then return end
    if budget <= 0 then return turns.alarm(key .. ' ' .. waiter.ticket, now) end
    budget = budget - 1
    if lines.waiter(waiter.id) then turns.consider(waiter) end
    if sub(line, 1, 2) == 'xo' and not lines.waiter(waiter.id) then
      fronts[line] = not shut(key, line) and lines.head(key, line) or nil
    else
      fronts[line] = passable(key, line, waiter) and lines.first(key, line, '(' .. waiter.ticket .. ' ' .. waiter.id) or nil
    end
  end
end

function turns.settle()
  while work[first] do
    local key = work[first]
    local all = wide[key]
    first, wide[key] = first + 1, nil
    if budget > 0 then advance(key, all, '') else turns.alarm(key, now) end
  end
  stirred = false
end

-- ring stirs the keys whose alarms are due, and returns the time of the next.
function turns.ring()
  for _, what in ipairs((alarms.due(100))) do
    if budget <= 0 then break end
    call('ZREM', ALARMS, what)
    alarmed[what] = nil
    local key, ticket = match(what, '^(%S+) ?(%d*)')
    advance(key, true, ticket)
  end
  turns.settle()
  return alarms.soonest()
end
