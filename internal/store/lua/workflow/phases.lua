-- How a run begins, fails and ends. '<key> why' has the result and the error, as in
-- a report, with which a run that has failed will end.

local rows, set = runs.rows, runs.set
local NEVER = '9999999999999'
local STATES = {rejected = 'rejected', timed_out = 'rejected', failed = 'dead', cancelled = 'cancelled'}

-- fail stops a run. A cancellation or the run's timeout also interrupts its running jobs.
function phases.fail(run, cause, result, message, interrupt)
  if run.phase == 'running' then
    run.phase, run.cause, run.agenda = 'stopping', cause, {}
    set(run.key .. ' why', result .. '\t"' .. message .. '"\t""')
  elseif run.phase ~= 'stopping' or not interrupt then
    return
  end
  run.stop = (interrupt and 'i' or 'w') .. '1'
  drive.defer(run)
end

local function cancel(run) phases.fail(run, 'cancelled', '', 'the run was cancelled', true) end

function phases.ring(id)
  local run = runs.load(id)
  if run then phases.fail(run, 'timed_out', '"the run timed out"', 'the run timed out', true) end
end

local function close(run, job, phase, state, rest)
  run.phase, run.stop = phase, '-'
  timers.clear('phases ' .. run.id)
  jobs.leases.remove(job.id)
  jobs.finish(job, state, format('%s 1 - %s 0 0 %d\t', state, run.began, (now - run.began) * 1000) .. rest)
end

function phases.finish(run)
  reservations.release(run)
  if run.left > 0 then return close(run, jobs.load(run.id), 'ended', STATES[run.cause], rows[run.key .. ' why']) end
  local result = graphs.node(run, '0').inputs
  run.cause = '-'
  close(run, jobs.load(run.id), 'ended', 'succeeded', result == '-' and 'null' or steps.output(run, result))
end

-- stick leaves a run dead with its keys, which its retry may pass.
function phases.stick(run, message)
  local job = jobs.load(run.id)
  job.request = reservations.pass(run, job.request)
  close(run, job, 'stuck', 'dead', '\t"' .. message .. '"\t""')
end

-- owes tells whether a run's job must get to a worker, as there may be something to undo.
function phases.owes(id)
  local run = runs.peek(id)
  return run and run.phase ~= 'ended' or signals.any(id)
end

-- cancel tells whether it has taken over the cancelling of a run's job, which has not ended.
function phases.cancel(job)
  local run = runs.load(job.id)
  if run and run.phase ~= 'ended' then
    cancel(run)
  elseif signals.any(job.id) then
    set(job.id .. ' cancel', '1')
  else
    return false
  end
  return true
end

-- begin takes the place of attempts.finish for a run's job. A run that has ended
-- starts a new round, and one that was stuck or had lost its keys goes on.
--   terms: '<digest> <seed> <timeout> <hold at least>'. hints: see hints.lua.
phases.begin = {width = 12}
function phases.begin.want(id, hold, request)
  attempts.finish.want(id, hold, request)
  runs.want(id)
  runs.want(id .. ' cancel')
end
function phases.begin.run(id, hold, request, _, failures, _, terms, graph, body, inputHints, keys, away)
  local job, run = attempts.leave(id, hold, request, '-', failures), runs.load(id)
  if not job then
    if not run or run.hold ~= hold then holders.release(hold, parse(request), '0') end
    return 'stale'
  end
  local digest, seed, timeout, least = match(terms, '^(%S+) (%S+) (%d+) (%d+)')
  if not run then
    local tab = find(body, '\t', 1, true)
    run = runs.create(id, digest, seed, sub(body, 1, tab - 1))
    graphs.use(digest, 1, graph)
    run.size = graphs.node(run, '0').needs
    run.total = format('%d', run.size)
    set(run.key .. ' 0>', sub(body, tab + 1))
    hints.store(run, inputHints)
  end
  if run.phase == 'ended' then
    run.phase, run.cause, run.stop, run.agenda = 'running', '-', '-', {'0.1.0'}
    run.round, run.left, run.began = format('%d', run.round + 1), tonumber(run.total), after(0)
    if timeout ~= '0' then timers.set('phases ' .. id, now + timeout) end
  elseif run.phase == 'stuck' then
    run.phase = 'undoing'
  end
  if sub(job.flag, 1, 1) == 'c' or rows[id .. ' cancel'] then
    set(id .. ' cancel', false)
    cancel(run)
  end
  if job.expiry ~= '-' then parking.spare(job) end
  job.since, job.hold, job.flag, job.request = run.began, '-', 'r', string.gsub(job.request, '^%^%S* ?', '')
  jobs.leases.add(id, NEVER)
  jobs.save(job, 'running')
  reservations.take(run, hold, request, keys, away, 2 * timeout, least)
  drive.work(run)
end
