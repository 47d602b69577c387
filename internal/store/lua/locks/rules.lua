-- When a request may be granted: no holder conflicts with it and, unless it is
-- nested, no earlier waiter does.

-- The lanes of the worker that is claiming. It does not pass its own jobs.
local NOBODY = {}
fresh(function() rules.served = NOBODY end)

-- holdsUntil returns until when an earlier waiter keeps a request of lane back.
-- Jobs that no worker takes are passed by direct callers and by other lanes.
local function holdsUntil(waiter, lane)
  if waiter.lane == '-' then return math.max(waiter.deadline, now + 1) end
  if waiter.lane == lane then return math.huge end
  if rules.served[waiter.lane] then return now + 1000 end
  if waiter.deadline > 0 then return waiter.deadline end
  return offers.stalled(waiter.lane) and now or now + 1000
end

-- earlier returns until when waiters ahead of ticket (of anyone, if it is '')
-- keep mode off a key, or nil.
function rules.earlier(key, mode, ticket, lane)
  local row = locks[key] or ''
  local from = find(row, '\n+', 1, true) -- far quicker than a pattern, on a row of many holders
  if not from then return end
  for line in gmatch(sub(row, from), mode == 's' and '\n%+(x%S+)' or '\n%+(%S+)') do
    local head = lines.head(key, line)
    if head and (ticket == '' or head.ticket < ticket) then
      local till = holdsUntil(head, lane)
      if till > now then return till end
    end
  end
end

-- obstacle returns a key that request cannot have now, and when that may change
-- with nobody's help; or nil. The hold named pass does not count.
function rules.obstacle(request, ticket, lane, pass)
  local used = false
  for i = 1, #request, 2 do
    local row = locks[request[i + 1]]
    if row then
      used = true
      local till = holders.blocker(row, request[i], pass or request.pass)
      if till then return request[i + 1], till end
    end
  end
  if not used or request.pass then return end
  for i = 1, #request, 2 do
    local till = rules.earlier(request[i + 1], request[i], ticket, lane)
    if till then return request[i + 1], till end
  end
end
