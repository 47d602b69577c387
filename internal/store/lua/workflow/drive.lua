-- Moves a run on, a bounded piece at a time. Its agenda lists what is owed:
--   <step>.<position>.<clock>  to tell the steps that follow it, from a position in its next
--   <step>+<item>              to start a list's items, from one on; with 0, to gather them
-- Its stop is the step from which jobs are still to be stopped, after i (interrupt
-- those that run) or w (wait for them). What a script leaves, a timer takes up.

local FREE = 4 -- what a run can do however much the script has done
local allowance
fresh(function() allowance = 120 end)

function drive.defer(run) timers.set('drive ' .. run.id, now) end

function drive.spend(cost) allowance = allowance - cost end

local function perform(run, task)
  local index, from, ticks = match(task, '^(%d+)%.(%d+)%.(%d+)')
  if not index then return lists.start(run, task) end
  local follower, more, rest = match(graphs.node(run, index).next, '^(%d+)(,?)()', tonumber(from))
  if more == ',' then table.insert(run.agenda, format('%s.%d.%s', index, rest, ticks)) end
  if follower then steps.reach(run, follower, tonumber(ticks)) end
end

local function advance(run)
  if run.agenda[1] and not reservations.stands(run) then
    return phases.fail(run, 'failed', '', 'the run has lost its keys', true)
  end
  local done = 0
  while run.agenda[1] do
    if allowance <= 0 and (done >= FREE or allowance < -150) then return drive.defer(run) end
    allowance, done = allowance - 1, done + 1
    perform(run, table.remove(run.agenda))
  end
end

-- work may be called from within a claim, and so leaves the cancelling of jobs to ring.
function drive.work(run)
  if run.busy or run.gate ~= '-' then return end
  run.busy = true
  if run.phase == 'running' and run.left > 0 then advance(run) end
  run.busy = false
  if run.phase == 'stopping' and run.stop == '-' and run.active == 0 then run.phase = 'undoing' end
  if run.left == 0 and run.phase ~= 'ended' then
    phases.finish(run)
  elseif run.phase == 'undoing' and run.active == 0 then
    undos.next(run)
  end
end

function drive.ring(id)
  local run = runs.load(id)
  if not run then return end
  if allowance <= 0 then
    budget = 0 -- the timers that follow wait for the next script too
    return drive.defer(run)
  end
  if run.stop ~= '-' then
    local how, from = sub(run.stop, 1, 1), tonumber(sub(run.stop, 2))
    local to = min(from + 49, run.size)
    run.busy = true
    for i = from, to do runs.want(format('%s %d', run.key, i)) end
    for i = from, to do undos.stop(run, steps.load(run, format('%d', i)), how == 'i') end
    run.busy, allowance = false, allowance - (to - from + 1)
    run.stop = to < run.size and format('%s%d', how, to + 1) or '-'
    if run.stop ~= '-' then drive.defer(run) end
  end
  drive.work(run)
end
