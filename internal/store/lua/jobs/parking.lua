-- Jobs that stand in the lines of their keys, and the limits on their waiting.

-- limit has a job end as e (expired) or s (skipped) unless it runs by a time,
-- and returns its expiry field.
function parking.limit(id, how, time)
  timers.set('parking ' .. id, time)
  return how .. format('%d', time)
end

-- exempt tells whether a job waits past its limit: a run that may have something to undo does.
function parking.exempt(job) return jobs.isRun(job.lane) and phases.owes(job.id) end

-- spare lifts the limit.
function parking.spare(job)
  timers.clear('parking ' .. job.id)
  job.expiry = '-'
end

function parking.ring(id)
  local job = jobs.load(id)
  if not job or job.expiry == '-' or job.state == 'running' or parking.exempt(job) then return end
  jobs.unplace(job)
  jobs.finish(job, sub(job.expiry, 1, 1) == 'e' and 'expired' or 'skipped')
end

-- join puts a job in line with its ticket. Asleep until a time, it gets no turn.
function parking.join(job, asleep)
  local waiter = {
    id = job.id, ticket = job.ticket, role = asleep and 'asleep' or 'job', lane = job.lane, rank = job.rank,
    deadline = asleep and asleep + 1000 or 0, passes = '0', label = '-', request = job.request,
  }
  lines.join(waiter)
  return waiter
end

-- park has a job that is placed nowhere wait for its keys: for ever (-), not at
-- all if they are busy (0), or for some ms.
function parking.park(job, wait, busy, asleep)
  if wait ~= '-' and parking.exempt(job) then wait = '-' end
  if busy and wait == '0' then return jobs.finish(job, 'skipped') end
  local time = tonumber(sub(job.expiry, 2))
  if busy and wait ~= '-' and now + wait < (time or math.huge) then
    job.expiry = parking.limit(job.id, 's', now + wait)
  elseif time then
    parking.limit(job.id, sub(job.expiry, 1, 1), time) -- it may have rung while a worker had the job
  end
  if job.since == '-' then job.since = after(0) end
  job.hold = '-'
  jobs.save(job, 'parked')
  if asleep then jobs.delays.add(job.id, format('%d', asleep)) end
  return parking.join(job, asleep)
end

-- wake gives an asleep job its turns again.
function parking.wake(job)
  local waiter = lines.waiter(job.id)
  jobs.delays.remove(job.id)
  job.flag = '-'
  jobs.save(job, 'parked')
  waiter.role, waiter.deadline = 'job', 0
  lines.save(waiter)
  turns.consider(waiter)
end
