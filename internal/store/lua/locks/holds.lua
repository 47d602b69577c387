-- The operations of direct callers. A caller's waiter and hold have one ID.

local obstacle, grant, release = rules.obstacle, holders.grant, holders.release

local function want(_, request) parse(request) end

local function wait(id, request, ticket, role, lease, label)
  lines.join({
    id = id, ticket = ticket, role = role, lane = '-', rank = '-',
    deadline = now + lease, passes = '0', label = label, request = request,
  })
end

-- acquire grants a request, or has it wait. A waiter polls by asking again with
-- its ticket, which also renews its place and confirms a hand-over.
--   terms: '<lease> <role> <waiter's lease> <label>'; the role 'none' does not wait
--   reply: '<token>', or 'wait <ticket> <waiter's deadline> <ms until it is worth asking again>'
-- A hand-over is told as '<token> <waiter's deadline>'.
holds.acquire = {width = 4, want = want}
local lastTerms, lease, role, patience, label -- most calls have the terms of the one before
function holds.acquire.run(id, text, ticket, terms)
  local request, waiter = parse(text), nil
  if terms ~= lastTerms then lastTerms, lease, role, patience, label = terms, match(terms, '^(%d+) (%S+) (%d+) (%S+)') end
  if ticket ~= '' then
    waiter = lines.waiter(id)
    if waiter then
      waiter.deadline = now + patience
    else
      local token = holders.renew(id, request, lease, nil, true)
      if token then
        for i = 2, #request, 2 do turns.stir(request[i], request[i - 1] ~= 's') end -- the lease may now end sooner
        return token
      end
      release(id, request, '0') -- what is left of a hand-over that came to nothing
    end
  end
  local key, till = obstacle(request, ticket, '-')
  if not key then
    if waiter then lines.leave(waiter) end
    local token = stamp()
    grant(id, request, token, after(lease), label)
    return token
  end
  if ticket == '' then ticket = stamp() end
  if waiter then
    lines.save(waiter)
  elseif role ~= 'none' then
    wait(id, text, ticket, role, patience, label)
  end
  return 'wait ' .. ticket .. ' ' .. after(patience) .. ' ' .. format('%d', min(till - now, 3600000))
end

-- yield gives back one part of a request that could not have the others, and
-- keeps its place in line.
holds.yield = {width = 5, want = want}
function holds.yield.run(id, text, ticket, patience, label)
  if not lines.waiter(id) then wait(id, text, ticket, 'part', patience, label) end
  release(id, parse(text), '0')
end

-- renew replies 'ok' or 'lost'.
holds.renew = {width = 4, want = want}
function holds.renew.run(id, text, lease, depth)
  return holders.renew(id, parse(text), lease, depth) and 'ok' or 'lost'
end

-- release ends a hold or a wait. It replies 'ok' if there was a live hold.
holds.release = {width = 3, want = want}
function holds.release.run(id, text, keep)
  if release(id, parse(text), keep) then return 'ok' end
  local waiter = lines.waiter(id)
  if waiter and waiter.lane == '-' then lines.leave(waiter) end
end
