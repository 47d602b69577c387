-- A step that runs a job for each item of a list. A job of the workflow splits the
-- list, and the items become steps at the end of the run. The list field of the step is
-- '<first item> <items> <the run's clock>', and an item's 'of <step> <request>\t<arguments>'.

local items -- of the job that is being finished
fresh(function() items = nil end)

local function bounds(step)
  local first, count, ticks = match(step.list, '^(%d+) (%d+) (%d+)')
  return tonumber(first or ''), tonumber(count or ''), tonumber(ticks or '')
end

function lists.item(step) return match(step.list, '^of %d+ ([^\t]*)\t(.*)') end

local function complete(run, step)
  local first, count = bounds(step)
  if steps.keep(run, step) then return end
  local indexes = {}
  for i = 1, count do indexes[i] = format('%d', first + i - 1) end
  local outputs = steps.gather(run, step, indexes)
  if outputs then steps.succeed(run, step, '[' .. outputs .. ']') end
end

local function walk(run, step)
  local first, count = bounds(step)
  step.got = 0
  if count == 0 then return complete(run, step) end
  steps.save(run, step)
  table.insert(run.agenda, format('%s+%d', step.index, first))
end

-- reopen tells whether a retry can go on with the items of an earlier round, and if so does.
function lists.reopen(run, step)
  local _, _, ticks = bounds(step)
  if not ticks or ticks < step.newest then return false end
  if step.state ~= 'succeeded' or step.undo ~= '-' or graphs.node(run, step.index .. '.').undo ~= '-' then
    step.state, step.ended, step.undo, step.undoJob = 'running', '-', '-', '-'
  end
  walk(run, step)
  return true
end

function lists.open(run, step)
  if run.phase ~= 'running' or not items then return steps.fail(run, step, 'cancelled', '', 'its list was not split') end
  local first, head = run.size + 1, 'pending - - - 0 0 0 0 - - - of ' .. step.index .. ' '
  for item in gmatch(items, '\n([^\n]*)') do
    run.size = run.size + 1
    runs.set(format('%s %d', run.key, run.size), head .. item)
  end
  drive.spend((run.size - first) / 8)
  step.list = format('%d %d %d', first, run.size + 1 - first, run.clock)
  walk(run, step)
end

function lists.start(run, task)
  local index, at = match(task, '^(%d+)%+(%d+)')
  local step = steps.load(run, index)
  if at == '0' then return complete(run, step) end
  local first, count = bounds(step)
  if at + 1 < first + count then table.insert(run.agenda, format('%s+%d', index, at + 1)) end
  local item = steps.load(run, at)
  item.round = run.round
  if not steps.keep(run, item) then steps.start(run, item) end
end

-- collect tells a list's step that an item has succeeded.
function lists.collect(run, item)
  local step = steps.load(run, item.of)
  local _, count = bounds(step)
  step.got, step.newest = step.got + 1, math.max(step.newest, item.clock)
  steps.save(run, step)
  if step.got < count then return end
  if run.phase == 'running' then table.insert(run.agenda, step.index .. '+0') else complete(run, step) end
end

-- split takes the place of attempts.finish for the job that has split a list.
--   text: for each item, '\n<request>\t<arguments>'
lists.split = {width = 7, want = attempts.finish.want}
function lists.split.run(id, hold, request, keep, failures, report, text)
  items = text
  local reply = attempts.finish.run(id, hold, request, keep, failures, report, 'succeeded')
  items = nil
  return reply
end
