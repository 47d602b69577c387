-- What the end of a step's job, or of its undo job, means for the run.
--
-- A job that was attempted and then died or was cancelled may have committed a
-- transaction. So it is settled first: a job of the same kind asks for its run-once
-- record, and has the result '[<its result>]' if it did commit, or else '[]'. Until then
-- its ID is remembered, which keeps that record from being pruned.

local function inDoubt(step) return step.undo ~= '-' and step.undoJob or step.job end

local function settle(run, step, job, due)
  step[step.undo ~= '-' and 'undo' or 'state'] = 'settling'
  intake.remember(inDoubt(step))
  steps.launch(run, step, '0,' .. job.rank .. ',' .. job.lane, '', 'null', '{"settles":"' .. inDoubt(step) .. '"}', due)
  steps.save(run, step)
end

local function conclude(run, step, state, result, message)
  if step.undo ~= '-' then
    undos.conclude(run, step, state == 'succeeded', message)
  elseif state ~= 'succeeded' then
    steps.fail(run, step, state == 'dead' and 'failed' or state, state == 'rejected' and result or '', message)
  elseif step.node.kind == 'each' then
    lists.open(run, step)
  else
    steps.succeed(run, step, result)
  end
end

-- read returns the result and the error in a report.
local function read(report, state)
  local from = find(report, '\t', 1, true)
  local to = from and find(report, '\t', from + 1, true)
  if not to then return from and sub(report, from + 1) or '', 'its job was ' .. state end
  local message = match(report, '^"([^\t]+)"', to + 1)
  return sub(report, from + 1, to - 1), message or 'its job was ' .. state
end

function outcomes.ended(job, text, report)
  local index, id = match(text, '^(%d+):(.*)')
  local run = runs.load(id)
  local step, state = steps.load(run, index), job.state
  local result, message = read(report, state)
  run.active = run.active - 1
  hints.adopt(run, job, index)
  if step.state == 'settling' or step.undo == 'settling' then
    local name = run.key .. ' ' .. index .. '?'
    if state ~= 'succeeded' then return settle(run, step, job, now + 1000) end
    state, message = match(runs.rows[name], '^(%S+) (.*)')
    runs.set(name, false)
    intake.forget.run(inDoubt(step))
    conclude(run, step, sub(result, 1, 1) == '[' and result ~= '[]' and 'succeeded' or state, sub(result, 2, -2), message)
  elseif state ~= 'succeeded' and state ~= 'rejected' and (step.node.kind == 'job' or step.undo ~= '-') and reports.attempted(job) then
    runs.set(run.key .. ' ' .. index .. '?', state .. ' ' .. message)
    settle(run, step, job)
  else
    conclude(run, step, state, result, message)
  end
  drive.work(run)
end
