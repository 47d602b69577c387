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

local rows, set, parsed = runs.rows, runs.set, nil
fresh(function() parsed = {} end)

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
  local name = run.graph .. index
  if not parsed[name] then
    local text, from = line(run, index)
    local kind, needs, inputs, followers, job, undo, undone, ms, word, feeds, title =
      match(text, '^(%S+) (%d+) (%S+) (%S+) (%S+) (%S+) (%S+) (%d+) (%S+) (%S+) (%S+)', from)
    parsed[name] = {
      kind = kind, needs = tonumber(needs), inputs = inputs, next = followers, job = job, undo = undo,
      undone = undone, ms = tonumber(ms), word = word, feeds = feeds, name = title,
    }
  end
  return parsed[name]
end

-- waiter returns the step that waits for a signal, or nil.
function graphs.waiter(run, signal)
  local text, from = line(run, '!' .. signal)
  return from and match(text, '^%d+', from)
end
