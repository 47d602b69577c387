-- A run is a job in the queue 'workflows'. The worker that gets it, with its keys,
-- begins it, and the job then stays running (flag r) on no worker until the run ends.
-- RUNS has under the job's ID:
--   <phase> <cause> <key> <graph> <round> <total> <left> <began> <seed> <made> <clock> <size>
--   <active> <top> <stop> <agenda> <gate> <hold> <extras>
-- phase: running, stopping (its last jobs end), undoing, stuck or ended
-- cause: why it stopped: rejected, failed, timed_out or cancelled
-- key:   what the names of its other rows start with; an ID may be used again
-- seed, made: the ID that its jobs' IDs are made from, and their number
-- round: rises with each retry. clock: rises with each step that succeeds.
-- total, left: its steps, and those to go. size counts list items too. active: its jobs under way.
-- top: the step to undo first. The rest is explained by drive.lua and reservations.lua.

local rows, set, want = hash(RUNS)
local loaded, changed
fresh(function()
  if not loaded or next(loaded) then loaded, changed = {}, {} end
end)
local HEADER = '^' .. string.rep('([^ ]+) ', 18) .. '(.*)'

-- digits[n] is n as text. Formatting is slow, and most counts are small.
local digits = setmetatable({}, {__index = function(known, n)
  local text = format('%d', n)
  if n < 4096 then known[n] = text end
  return text
end})

runs.rows, runs.set, runs.want, runs.digits = rows, set, want, digits

-- peek returns a run, or nil if it has not begun.
function runs.peek(id)
  if loaded[id] == nil and rows[id] then
    local phase, cause, key, graph, round, total, left, began, seed, made, ticks, size, active, top, stop, tasks, gate, hold, extras =
      match(rows[id], HEADER)
    local run = {
      id = id, phase = phase, cause = cause, key = key, graph = graph, seed = seed, made = tonumber(made), round = round,
      clock = tonumber(ticks), size = tonumber(size), left = tonumber(left), active = tonumber(active), top = top,
      stop = stop, agenda = {}, total = total, began = began, gate = gate, hold = hold, extras = extras,
    }
    if tasks ~= '-' then
      for task in gmatch(tasks, '[^,]+') do run.agenda[#run.agenda + 1] = task end
    end
    loaded[id] = run
  end
  return loaded[id]
end

-- load is peek for a run that is to be changed.
function runs.load(id)
  changed[id] = runs.peek(id)
  return changed[id]
end

function runs.create(id, graph, seed, extras)
  loaded[id] = {
    id = id, phase = 'ended', key = stamp(), graph = graph, seed = seed, made = 0, round = '0', clock = 0,
    active = 0, top = '-', gate = '-', hold = '-', extras = extras,
  }
  return runs.load(id)
end

flushes[#flushes + 1] = function()
  for id, r in pairs(changed) do
    set(id, r.phase .. ' ' .. r.cause .. ' ' .. r.key .. ' ' .. r.graph .. ' ' .. r.round .. ' ' .. r.total .. ' ' .. digits[r.left]
      .. ' ' .. r.began .. ' ' .. r.seed .. ' ' .. digits[r.made] .. ' ' .. digits[r.clock] .. ' ' .. digits[r.size]
      .. ' ' .. digits[r.active] .. ' ' .. r.top .. ' ' .. r.stop .. ' '
      .. (r.agenda[1] and concat(r.agenda, ',') or '-') .. ' ' .. r.gate .. ' ' .. r.hold .. ' ' .. r.extras)
  end
end

-- enqueue adds a job to a run, and returns its ID.
function runs.enqueue(run, job, parent, request, body, due)
  run.made = run.made + 1
  local id = sub(run.seed, 1, 18) .. format('%06x', run.made) .. sub(run.seed, 25)
  local within, rank, lane = match(job, '^(%d+),(%d+),(.*)')
  jobs.setEnvelope(id, false) -- spares a read
  intake.add(id, lane .. ' ' .. rank .. ' ' .. parent .. ' - ' .. request, body, due, within ~= '0' and tonumber(within) or nil)
  return id
end

-- erase deletes the runs of some jobs that are being deleted. Their steps' rows go later.
function runs.erase(ids)
  for _, id in ipairs(ids) do
    want(id)
    want(id .. ' !')
  end
  for _, id in ipairs(ids) do
    local run = runs.peek(id)
    signals.erase(id)
    if run then
      reservations.release(run)
      graphs.use(run.graph, -1)
      timers.set('runs ' .. run.key .. ' ' .. format('%d', run.size), now)
      loaded[id], changed[id] = false, nil
      set(id, false)
    end
  end
end

-- ring deletes the rows of an erased run, from a step downwards.
function runs.ring(text)
  local key, from = match(text, '^(%d+) (%d+)')
  local to = math.max(from - 250, 0)
  for i = tonumber(from), to, -1 do
    local name = format('%s %d', key, i)
    set(name, false)
    set(name .. '>', false)
  end
  budget = budget - (from - to) / 4
  if to > 0 then return timers.set(format('runs %s %d', key, to), now) end
  for _, name in ipairs({' why', ' hints', ' keys'}) do set(key .. name, false) end
end
