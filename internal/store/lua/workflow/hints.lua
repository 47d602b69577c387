-- Lua cannot work out a job's keys from its arguments, and a job that is enqueued
-- with the wrong ones costs a round trip. So the worker that makes a value also says
-- what the kinds of jobs that take it will ask for: '\n<kind> <request>' for each.
-- Those for the run's input are kept under '<key> hints'; the others last one script.

local given
fresh(function() given = {} end)

-- give comes just before the attempts.finish of a job.
hints.give = {width = 2}
function hints.give.run(id, text) given[id] = text end

function hints.store(run, text)
  if text ~= '' then runs.set(run.key .. ' hints', text) end
end

-- adopt notes the hints that came with the end of a step's job.
function hints.adopt(run, job, index) run.hinted, run.hints = index, given[job.id] end

function hints.request(run, node)
  if node.word == '-' then return '' end
  local text = node.inputs == '0' and runs.rows[run.key .. ' hints'] or node.inputs == run.hinted and run.hints or ''
  local _, to = find(text, '\n' .. node.word .. ' ', 1, true)
  return to and match(text, '^[^\n]*', to + 1) or ''
end

-- extras returns what a step's job is told besides its arguments.
function hints.extras(run, node)
  if node.feeds == '-' then return run.extras end
  return '{"feeds":' .. node.feeds .. (run.extras == '' and '}' or ',' .. sub(run.extras, 2))
end
