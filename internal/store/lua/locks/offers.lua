-- A parked job whose turn has come is offered to workers. It stays in line until
-- one claims it, so an offer that nobody takes costs nothing but its grace.
-- OFFERS has the members '<lane> <rank> <ticket> <job>'. A job that lives in
-- another partition gets a note instead, which any worker carries there.

offers.set = sorted.open(OFFERS)
offers.notes = sorted.open(NOTES)
offers.made = 0

local function member(waiter)
  return waiter.lane .. ' ' .. waiter.rank .. ' ' .. waiter.ticket .. ' ' .. waiter.id
end

function offers.make(waiter)
  waiter.deadline = now + 1000 * 2 ^ tonumber(waiter.passes)
  lines.save(waiter)
  if waiter.role == 'remote' then
    offers.notes.add(waiter.id, after(0))
    bells.remind(now)
  else
    offers.set.add(member(waiter))
    offers.made = offers.made + 1
    bells.ring(waiter.lane, waiter.lane)
  end
end

function offers.withdraw(waiter)
  if waiter.deadline == 0 then return end
  if waiter.role == 'remote' then offers.notes.remove(waiter.id) else offers.set.remove(member(waiter)) end
end

-- miss takes back an offer that a worker came for in vain. If it had been passed,
-- its next grace is twice as long, so that it cannot starve.
function offers.miss(waiter, key, till)
  turns.alarm(key, till)
  if waiter.deadline == 0 then return end
  offers.withdraw(waiter)
  if waiter.deadline <= now then waiter.passes = format('%d', min(waiter.passes + 1, 20)) end
  waiter.deadline = 0
  lines.save(waiter)
end

-- stalled tells whether a lane's first offer has outlasted its grace.
function offers.stalled(lane)
  local first = offers.set.under(lane, '1')[1]
  return first and lines.waiter(match(first, '^%S+ %S+ %d+ (%S+)')).deadline <= now
end

-- oldest returns at least the first n offered jobs of each served lane of a queue,
-- down to a rank, in the order in which to run them. It calls want with each.
function offers.oldest(queue, served, rank, n, want)
  local found, from, to = {}, '[' .. queue .. '/', '(' .. queue .. '0'
  while true do
    local page, lane = offers.set.range(from, to, format('%d', n)), nil
    for _, offer in ipairs(page) do
      local level, ticket, id
      lane, level, ticket, id = match(offer, '^(%S+) (%d+) (%d+) (%S+)')
      if served[lane] and level <= rank then found[#found + 1] = {level .. ticket, id} end
    end
    if #page < n then break end
    -- A lane that has not had a page of its own may have more.
    from = '(' .. (match(page[1], '^%S+') == lane and lane .. '!' or page[n])
  end
  table.sort(found, function(a, b) return a[1] < b[1] end)
  for i, offer in ipairs(found) do
    found[i] = offer[2]
    lines.want(found[i])
    want(found[i])
  end
  return found
end
