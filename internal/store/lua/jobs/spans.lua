-- Jobs with keys outside their own partition. The worker that has claimed one
-- tries for those keys. If it cannot have them all, it gives back what it got
-- and the job sleeps, standing in line in every partition with its one ticket.
-- When its turn comes in another partition, a note from there wakes it.

local function stand(id, request, ticket, lane)
  local waiter = {
    id = id, ticket = ticket, role = 'remote', lane = lane, rank = '-',
    deadline = 0, passes = '0', label = '-', request = request,
  }
  lines.join(waiter)
  return waiter
end

local function want(id, _, request)
  lines.want(id)
  parse(request)
end

-- take replies with a token, or 'wait'. Unless wait is 0, the job then stands in line.
spans.take = {width = 7, want = want}
function spans.take.run(id, hold, text, ticket, lane, lease, wait)
  local request, waiter = parse(text), lines.waiter(id)
  local key, till = rules.obstacle(request, ticket, lane)
  if waiter and (not key or waiter.request ~= text or waiter.ticket ~= ticket) then
    lines.leave(waiter)
    waiter = nil
    key, till = rules.obstacle(request, ticket, lane)
  end
  if not key then
    local token = stamp()
    holders.grant(hold, request, token, after(lease), match(lane, '/(.*)') .. '/' .. id)
    return token
  end
  if wait ~= '0' then offers.miss(waiter or stand(id, text, ticket, lane), key, till) end
  return 'wait'
end

-- yield gives back what take granted with a token, and keeps the job's place.
spans.yield = {width = 6, want = want}
function spans.yield.run(id, hold, text, ticket, lane, token)
  if not lines.waiter(id) then stand(id, text, ticket, lane) end
  rates.refund(parse(text), token)
  holders.release(hold, parse(text), '0')
end

-- wake tells a job that its turn has come in a partition. It replies 'gone' if
-- the job no longer waits with that ticket.
spans.wake = {width = 3, want = function(id) jobs.want(id) end}
function spans.wake.run(id, ticket, partition)
  local job = jobs.load(id)
  if not job or job.ticket ~= ticket or job.state ~= 'parked' and job.state ~= 'running' then return 'gone' end
  if job.flag == 'z' .. partition then
    parking.wake(job)
  elseif job.state == 'running' and find(job.flag, '^[-w]') then
    job.flag = 'w' .. partition -- it may be about to sleep
    jobs.save(job, 'running')
  end
end

-- drop takes a job that is gone out of line.
spans.drop = {width = 2}
function spans.drop.run(id, ticket)
  local waiter = lines.waiter(id)
  if waiter and waiter.role == 'remote' and waiter.ticket == ticket then lines.leave(waiter) end
end

-- notes returns '\31<job> <ticket>' for each note that is due. A note stays until
-- its job has come or gone, and is due again after half its age.
function spans.notes()
  local out, due = {''}, offers.notes.due('200')
  for _, id in ipairs(due) do lines.want(id) end
  for _, id in ipairs(due) do
    local waiter = lines.waiter(id)
    local age = now - (waiter.deadline - 1000 * 2 ^ tonumber(waiter.passes))
    offers.notes.add(id, format('%d', now + min(math.max(age / 2, 500), 30000)))
    out[#out + 1] = id .. ' ' .. waiter.ticket
  end
  return concat(out, '\31')
end
