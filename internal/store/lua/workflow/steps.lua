-- A run's steps. RUNS has the output of each under '<key> <step>>', and under '<key> <step>':
--   <state> <job> <started> <ended> <clock> <round> <got> <newest> <undo> <undo job> <below> <list>
-- state: pending, running, settling (see outcomes.lua), or how it ended
-- clock: the run's, when it succeeded. A retry keeps a step that is newer than all it follows.
-- got, newest: how many of the steps that it follows have ended in this round, and their highest clock
-- undo:  running, settling, succeeded or failed. below: the step to undo after it.
-- list:  see lists.lua

local rows, set, want, digits = runs.rows, runs.set, runs.want, runs.digits
local ROW = '^' .. string.rep('([^ ]+) ', 11) .. '(.*)'
local MOST_BYTES = 1048576

function steps.load(run, index)
  local state, job, started, ended, ticks, round, got, newest, undo, undoJob, below, list =
    match(rows[run.key .. ' ' .. index] or 'pending - - - 0 0 0 0 - - - -', ROW)
  local of = list ~= '-' and match(list, '^of (%d+)')
  return {
    index = index, state = state, job = job, started = started, ended = ended, clock = tonumber(ticks), round = round,
    got = tonumber(got), newest = tonumber(newest), undo = undo, undoJob = undoJob, below = below, list = list,
    of = of, node = graphs.node(run, of and of .. '.' or index),
  }
end

function steps.save(run, s)
  set(run.key .. ' ' .. s.index, s.state .. ' ' .. s.job .. ' ' .. s.started .. ' ' .. s.ended .. ' ' .. digits[s.clock] .. ' ' .. s.round
    .. ' ' .. digits[s.got] .. ' ' .. digits[s.newest] .. ' ' .. s.undo .. ' ' .. s.undoJob .. ' ' .. s.below .. ' ' .. s.list)
end

function steps.output(run, index) return rows[run.key .. ' ' .. index .. '>'] end

-- gather returns the outputs of some steps, apart by commas, or fails the step that wants them.
function steps.gather(run, step, indexes)
  local outputs, bytes = {}, 0
  for i, index in ipairs(indexes) do
    for ahead = i, i % 16 == 1 and min(i + 15, #indexes) or 0 do want(run.key .. ' ' .. indexes[ahead] .. '>') end
    outputs[i] = steps.output(run, index)
    bytes = bytes + #outputs[i] + 1
    if bytes > MOST_BYTES then return steps.fail(run, step, 'failed', '', 'its inputs are over the limit of 1 MiB') end
  end
  drive.spend(#indexes / 8 + bytes / 8192)
  return concat(outputs, ',')
end

-- launch enqueues a job for a step, and returns its ID.
function steps.launch(run, step, job, request, args, extras, due)
  run.active = run.active + 1
  if #args > 8192 then drive.spend(#args / 8192) end
  return runs.enqueue(run, job, 'steps:' .. step.index .. ':' .. run.id, request, (extras or run.extras) .. '\t' .. args, due)
end

function steps.ended(job, text, report) outcomes.ended(job, text, report) end

function steps.retried() return 'it is a step of a workflow: retry its run' end

-- pass lets go what follows a step that has succeeded.
local function pass(run, step)
  steps.save(run, step)
  if step.of then return lists.collect(run, step) end
  run.left = run.left - 1
  if run.phase == 'running' and step.node.next ~= '-' then table.insert(run.agenda, step.index .. '.1.' .. digits[step.clock]) end
end

function steps.succeed(run, step, output)
  run.clock = run.clock + 1
  step.state, step.ended, step.clock, step.undo, step.undoJob = 'succeeded', after(0), run.clock, '-', '-'
  if output then set(run.key .. ' ' .. step.index .. '>', output) end
  if step.node.undo ~= '-' then step.below, run.top = run.top, step.index end
  pass(run, step)
end

-- keep tells whether an earlier round's success of a step stands, and if so passes it on.
function steps.keep(run, step)
  if step.state ~= 'succeeded' or step.undo ~= '-' or step.clock < step.newest then return false end
  pass(run, step)
  return true
end

function steps.fail(run, step, state, result, message)
  step.state, step.ended = state, after(0)
  steps.save(run, step)
  if step.of and run.phase == 'running' then return steps.fail(run, steps.load(run, step.of), state, result, message) end
  phases.fail(run, (state == 'rejected' or state == 'timed_out') and state or 'failed', result, 'step ' .. step.node.name .. ': ' .. message)
end

function steps.start(run, step)
  local node = step.node
  step.state, step.job, step.started, step.ended, step.undo, step.undoJob = 'running', '-', after(0), '-', '-', '-'
  if node.kind == 'job' then
    local request, args
    if step.of then request, args = lists.item(step) else request, args = hints.request(run, node), steps.output(run, node.inputs) end
    step.job = steps.launch(run, step, node.job, reservations.pass(run, request), args, hints.extras(run, node))
  elseif node.kind == 'signal' and signals.payload(run.id, node.word) then
    return steps.succeed(run, step, signals.payload(run.id, node.word))
  elseif node.kind == 'signal' or node.kind == 'sleep' then
    if node.ms > 0 or node.kind == 'sleep' then timers.set('steps ' .. step.index .. ' ' .. run.id, now + node.ms) end
  else
    local indexes = {}
    for index in gmatch(node.inputs, '%d+') do indexes[#indexes + 1] = index end
    local inputs = steps.gather(run, step, indexes)
    if not inputs then return end
    if node.kind == 'all' then return steps.succeed(run, step, '[' .. inputs .. ']') end
    step.job = steps.launch(run, step, node.job, '', '["' .. node.word .. '",' .. inputs .. ']', hints.extras(run, node))
  end
  steps.save(run, step)
end

-- reach tells a step that one of those it follows has succeeded, at a clock.
function steps.reach(run, index, ticks)
  local node = graphs.node(run, index)
  if node.needs == 1 and run.round == '1' then -- it has no row yet
    return steps.start(run, {
      index = index, state = '-', job = '-', started = '-', ended = '-', clock = 0, round = '1', got = 1, newest = ticks,
      undo = '-', undoJob = '-', below = '-', list = '-', node = node,
    })
  end
  local step = steps.load(run, index)
  if step.round ~= run.round then step.round, step.got, step.newest = run.round, 0, 0 end
  step.got, step.newest = step.got + 1, math.max(step.newest, ticks)
  if step.got < step.node.needs then
    steps.save(run, step)
  elseif not (step.node.kind == 'each' and lists.reopen(run, step) or steps.keep(run, step)) then
    steps.start(run, step)
  end
end

-- ring ends a sleep, or a wait for a signal.
function steps.ring(text)
  local index, id = match(text, '^(%d+) (.*)')
  local run = runs.load(id)
  local step = run and steps.load(run, index)
  if not step or step.state ~= 'running' then return end
  if step.node.kind == 'sleep' then
    steps.succeed(run, step)
  else
    steps.fail(run, step, 'timed_out', '"the signal did not come in time"', 'the signal did not come in time')
  end
  drive.work(run)
end
