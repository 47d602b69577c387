-- The graphs that runs have started with. RUNS has each once, under '%graph <digest>',
-- and its number of runs under '%uses <digest>'. A graph has a line for each step:
--   \n<step> <kind> <needs> <inputs> <next> <job> <undo> <undo's input> <ms> <word> <feeds> <name>
-- kind:  job, join (a function of the workflow), each (splits a list), all, sleep or signal
-- needs: how many steps it follows. inputs and next are steps, apart by commas.
-- job, undo: '<start within>,<rank>,<lane>'. word: the signal, the function, or the kind of a job with keys.
-- feeds: as JSON, the kinds of jobs with keys that take its output. name: escaped as in JSON.
--
-- Step 0 is the run's input. Its inputs name the run's result, its needs count the
-- steps, and its job runs the workflow's functions. '<step>.' is the pattern of a
-- list's items, and '\n!<signal> <step>' says who waits for a signal.

local rows, set = runs.rows, runs.set

-- A digest stands for one text, so what has been parsed may outlast a call.
local MOST_PARSED = 5000
local parsed, count = {}, 0

-- use counts a run in or out.
function graphs.use(digest, change, text)
  local uses = (tonumber(rows['%uses ' .. digest]) or 0) + change
  if uses == 0 or uses == 1 and text then set('%graph ' .. digest, text or false) end
  set('%uses ' .. digest, uses > 0 and format('%d', uses))
end

local function line(run, start)
  local text = rows['%graph ' .. run.graph]
  local _, to = find(text, '\n' .. start .. ' ', 1, true)
  return text, to and to + 1
end

function graphs.node(run, index)
  local node = parsed[run.graph] and parsed[run.graph][index]
  if node then return node end
  local text, from = line(run, index)
  local kind, needs, inputs, followers, job, undo, undone, ms, word, feeds, name =
    match(text, '^(%S+) (%d+) (%S+) (%S+) (%S+) (%S+) (%S+) (%d+) (%S+) (%S+) (%S+)', from)
  node = {
    kind = kind, needs = tonumber(needs), inputs = inputs, next = followers, job = job, undo = undo,
    undone = undone, ms = tonumber(ms), word = word, feeds = feeds, name = name,
  }
  if count > MOST_PARSED then parsed, count = {}, 0 end
  parsed[run.graph], count = parsed[run.graph] or {}, count + 1 + (#inputs + #followers) / 100
  parsed[run.graph][index] = node
  return node
end

-- waiter returns the step that waits for a signal, or nil.
function graphs.waiter(run, signal)
  local text, from = line(run, '!' .. signal)
  return from and match(text, '^%d+', from)
end
