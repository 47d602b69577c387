-- What operators, schedules and runs do to a job. The functions take a loaded job.
--
-- A job's parent module may have two hooks besides ended:
--   retried(job, text)  before an ended job is queued again; a text returned refuses that
--   deleted(job, text)  after an ended job has been deleted

local RETELL = 1000 -- a message to a worker can be lost

local function hook(job, name)
  local module, text = match(job.parent, '^(%w+):(.*)')
  local act = module and modules[module][name]
  return act and act(job, text)
end

local function tell(job)
  bells.tell(job.hold, '%cancel ' .. job.hold)
  timers.set('control ' .. job.id, now + RETELL)
end

function control.ring(id)
  local job = jobs.load(id)
  if job and job.state == 'running' and sub(job.flag, 1, 1) == 'c' then tell(job) end
end

-- stop cancels a waiting job at once, and has a running one's context cancelled.
-- Like the next two, it returns why it did nothing, or nil.
function control.stop(job)
  if jobs.ENDED[job.state] then return job.state end
  if jobs.isRun(job.lane) and phases.cancel(job) then return end
  if job.state ~= 'running' then
    jobs.unplace(job)
    jobs.finish(job, 'cancelled')
    return
  end
  job.flag = sub(job.flag, -1) == 's' and 'cs' or 'c'
  jobs.save(job, 'running')
  tell(job)
end

-- revive makes a delayed job due now, and gives one that ended without success all its attempts again.
function control.revive(job)
  if job.state == 'delayed' and job.flag ~= '-' then return parking.wake(job) end
  if job.state ~= 'delayed' then
    if not jobs.ENDED[job.state] or job.state == 'succeeded' then return job.state end
    local other = job.unique ~= '-' and intake.take(job.id, job.unique)
    if other and other ~= job.id then return 'duplicate ' .. other end
    local refusal = hook(job, 'retried')
    if refusal then
      if job.unique ~= '-' and not other then intake.free(job, 'deleted') end
      return 'parent ' .. refusal
    end
    job.failures, job.crashes = '0', '0'
  end
  jobs.unplace(job)
  jobs.queue(job)
end

-- remove deletes a job that is not running. One that waits is cancelled first,
-- so that its parent and those who await it are told.
function control.remove(job)
  if job.state == 'running' then return job.state end
  control.stop(job)
  job = jobs.load(job.id) -- its parent may have acted on it
  if not job then return end
  if not jobs.ENDED[job.state] then return job.state end
  jobs.unplace(job)
  if job.unique ~= '-' then intake.free(job, 'deleted') end
  counts.move(job.lane, job.state, nil)
  reports.unpin({job.id}, true)
  jobs.erase(job.id)
  if jobs.isRun(job.lane) then runs.erase({job.id}) end
  call('HDEL', BLOBS, job.id)
  hook(job, 'deleted')
end

-- These operations act on a job if it is in a state, or in any ('').
-- They reply '', 'unknown', or why they did nothing.
local function want(id)
  jobs.want(id)
  reports.want(id)
end
local function operation(act)
  return {width = 2, want = want, run = function(id, state)
    local job = jobs.load(id)
    if not job then return 'unknown' end
    if state ~= '' and state ~= job.state then return job.state end
    return act(job)
  end}
end
control.cancel, control.retry, control.delete = operation(control.stop), operation(control.revive), operation(control.remove)

-- pause stops ('1') or resumes ('0') the claiming of a queue's jobs.
control.pause = {width = 2}
function control.pause.run(queue, paused)
  setMeta('paused ' .. queue, paused == '1' and after(0))
  if paused ~= '1' then bells.ring(queue, '') end
end

-- browse replies with up to n '<job> <time>' of DELAYS or LEASES, from just after a
-- time and a job. Redis cannot seek among equal scores, so a probe marks the place.
control.browse = {width = 4}
function control.browse.run(state, time, id, n)
  local key, probe = state == 'running' and LEASES or DELAYS, id .. ' '
  call('ZADD', key, time, probe)
  local rank = call('ZRANK', key, probe)
  call('ZREM', key, probe)
  return concat(call('ZRANGE', key, format('%d', rank), format('%d', rank + n - 1), 'WITHSCORES'), ' ')
end
