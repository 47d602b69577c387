-- Stops the steps of a run that has failed, and then undoes those that succeeded,
-- one at a time, the latest first.

local function halt(job, interrupt)
  if job.state ~= 'running' or interrupt then return control.stop(job) end
  if sub(job.flag, 1, 1) == 'c' then return end
  job.flag = 'c' -- with no word to its node, so the attempt runs on and is the last
  jobs.save(job, 'running')
end

function undos.stop(run, step, interrupt)
  local node = step.node
  local payload = node.kind == 'signal' and node.undo ~= '-' and signals.payload(run.id, node.word)
  if payload and (step.state ~= 'succeeded' or step.undo ~= '-') then
    step.started = after(0)
    steps.succeed(run, step, payload) -- a signal that was accepted is undone, however early it came
  elseif step.state == 'running' then
    local job = step.job ~= '-' and jobs.load(step.job)
    if job and not jobs.ENDED[job.state] then return halt(job, interrupt) end
    timers.clear('steps ' .. step.index .. ' ' .. run.id)
    step.state, step.ended = 'cancelled', after(0)
    steps.save(run, step)
  end
end

function undos.next(run)
  if run.top == '-' then return phases.finish(run) end
  if not reservations.stands(run) then return reservations.regain(run) end
  local step = steps.load(run, run.top)
  local args = steps.output(run, step.node.undone == '-' and step.index or step.node.undone)
  step.undo, step.undoJob = 'running', steps.launch(run, step, step.node.undo, reservations.pass(run, ''), args)
  steps.save(run, step)
end

function undos.conclude(run, step, succeeded, message)
  step.undo = succeeded and 'succeeded' or 'failed'
  steps.save(run, step)
  if not succeeded then return phases.stick(run, 'the undo of step ' .. step.node.name .. ' failed: ' .. message) end
  run.top = step.below
  if step.node.kind == 'signal' then signals.forget(run.id, step.node.word) end
end
