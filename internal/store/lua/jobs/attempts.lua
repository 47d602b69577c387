-- What a worker says about a job that it has claimed. Each operation names the
-- attempt by its hold, and is refused if the job has since moved on.

local SAFETY = 30000 -- how long a job sleeps if the partition that it waits for never wakes it
local load, release = jobs.load, holders.release

-- Whether the last finish was accepted, for operations that follow from it.
fresh(function() attempts.accepted = false end)

local function want(id)
  jobs.wantState(id)
  reports.want(id)
end

local function wantKeys(id, _, request)
  want(id)
  parse(request)
end

-- leave ends an attempt. Its keys are kept for keep ms, or left to lapse (-).
local function leave(id, hold, request, keep, failures)
  local job = load(id)
  if keep ~= '-' and request ~= '' then release(hold, parse(request), keep) end
  if not job or job.hold ~= hold then return end
  jobs.leases.remove(id)
  if failures ~= job.failures then job.failures = failures end
  return job
end
attempts.leave = leave

-- finish ends a job in a state.
attempts.finish = {width = 7, want = wantKeys}
function attempts.finish.run(id, hold, request, keep, failures, report, state)
  local job = leave(id, hold, request, keep, failures)
  attempts.accepted = job ~= nil
  if not job then return 'stale' end
  jobs.finish(job, state, report)
end

-- requeue puts a job back in line with its ticket.
local function requeue(job, wait)
  job.flag = '-'
  local busy = rules.obstacle(parse(job.request), job.ticket, job.lane)
  local waiter = parking.park(job, wait, busy)
  if waiter then turns.consider(waiter) end
end

-- again has a job run once more, under a new request. Its report is '' if it has not run.
--   how: 'delay <ms>'      at the back of the queue, after a time
--        'place <ms>'      after a time, keeping its place in line meanwhile
--        'line <wait>'     in line now, with its ticket
--        'z<n> <wait>'     in line, asleep until partition n wakes it
attempts.again = {width = 8, want = wantKeys}
function attempts.again.run(id, hold, request, keep, failures, report, how, newRequest)
  local job = leave(id, hold, request, keep, failures)
  attempts.accepted = false
  if not job then return 'stale' end
  local way, time = match(how, '^(%S+) (%S+)')
  if report ~= '' then
    reports.add(id, report)
    job.since = '-'
    if job.expiry ~= '-' then parking.spare(job) end
  else
    rates.refund(parse(request), match(hold, '%d+$'))
  end
  job.request = newRequest
  if sub(job.flag, 1, 1) == 'c' then
    jobs.finish(job, 'cancelled')
  elseif way == 'delay' or way == 'place' then
    job.flag = way == 'place' and 'z' or '-'
    jobs.delay(job, now + time)
    if way == 'place' then parking.join(job, now + time) end
  elseif way == 'line' or job.flag == 'w' .. sub(way, 2) then
    requeue(job, time)
  else
    job.flag = way
    parking.park(job, time, true, now + SAFETY)
  end
end

-- beat renews the lease of a hold and its jobs, and replies 'ok' or 'lost'.
attempts.beat = {width = 6}
function attempts.beat.want(_, request, _, _, ids)
  parse(request)
  for id in gmatch(ids, '%S+') do jobs.wantState(id) end
end
function attempts.beat.run(hold, request, lease, depth, ids, stuck)
  local running = {}
  for id in gmatch(ids, '%S+') do
    local job = load(id)
    if not job or job.hold ~= hold then return 'lost' end
    running[#running + 1] = job
  end
  if not holders.renew(hold, parse(request), lease, depth) then return 'lost' end
  for _, job in ipairs(running) do
    jobs.leases.add(job.id, after(lease))
    if stuck == '1' and sub(job.flag, -1) ~= 's' then
      job.flag = job.flag == 'c' and 'cs' or 's'
      jobs.save(job, 'running')
    end
  end
  return 'ok'
end

-- recover puts back a job whose lease has lapsed. Its keys lapse by themselves.
function attempts.recover(job)
  jobs.leases.remove(job.id)
  local node, token = match(job.hold, '^(.*)%.(%d+)$')
  reports.add(job.id, format('crashed %d %s %s', job.failures + 1, node, sub(token, 1, 13)))
  job.crashes, job.since = format('%d', job.crashes + 1), '-'
  if job.expiry ~= '-' then parking.spare(job) end
  if sub(job.flag, 1, 1) == 'c' then jobs.finish(job, 'cancelled') else requeue(job, '-') end
end
