-- What came of a job's attempts. REPORTS has a line for each, the latest last,
-- which Lua does not read. AWAITS has '<deadline> <listener> ...' for a job that
-- someone awaits: it is not trimmed before the deadline.

local MOST_LINES, MOST_BYTES, PIN = 25, 262144, 30000
local history, setHistory, wantHistory = hash(REPORTS)
local awaits, setAwait, wantAwait = hash(AWAITS)
local awaited
fresh(function() awaited = nil end)

reports.set = setHistory

local function anyAwaited()
  if awaited == nil then awaited = call('EXISTS', AWAITS) == 1 end
  return awaited
end

function reports.want(id)
  wantHistory(id)
  if anyAwaited() then wantAwait(id) end
end

-- attempted tells whether a job that has ended was ever run.
function reports.attempted(job) return history[job.id] ~= job.state end

function reports.add(id, report)
  local earlier = history[id]
  if earlier then
    local _, breaks = string.gsub(earlier, '\n', '\n')
    while breaks > 0 and (breaks + 2 > MOST_LINES or #earlier > MOST_BYTES) do
      earlier, breaks = sub(earlier, find(earlier, '\n', 1, true) + 1), breaks - 1
    end
    report = earlier .. '\n' .. report
  end
  setHistory(id, report)
end

-- announce tells those who await a job that it has ended, and how if that is short.
function reports.announce(id, report)
  if not (anyAwaited() and awaits[id]) then return end
  for listener in gmatch(awaits[id], ' (%S+)') do
    bells.tell(listener, #report < 4096 and id .. ' ' .. report or id)
  end
end

-- unpin forgets who awaited some jobs, unless any is still awaited: then it returns false.
function reports.unpin(ids, force)
  if not anyAwaited() then return true end
  for _, id in ipairs(ids) do wantAwait(id) end
  for _, id in ipairs(ids) do
    if awaits[id] and not force and tonumber(match(awaits[id], '^%d+')) > now then return false end
  end
  for _, id in ipairs(ids) do
    if awaits[id] then setAwait(id, false) end
  end
  return true
end

-- watch replies 'unknown', 'ended', or '' if the node will be told of the end.
reports.watch = {width = 2}
function reports.watch.want(id)
  jobs.want(id)
  wantAwait(id)
end
function reports.watch.run(id, node)
  local job = jobs.load(id)
  if not job then return 'unknown' end
  local listeners, own = match(awaits[id] or '', ' .*') or '', ' ' .. node .. '.'
  setAwait(id, after(PIN) .. listeners .. (find(listeners, own, 1, true) and '' or own))
  awaited = true
  return jobs.ENDED[job.state] and 'ended' or ''
end
