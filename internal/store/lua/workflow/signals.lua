-- The signals that a run has accepted, which may be before it has begun. RUNS has the
-- payload of each under '<run> !<signal>', and ' <signal> ...' under '<run> !'.

local rows, set = runs.rows, runs.set
local MOST = 1000

function signals.payload(id, name) return rows[id .. ' !' .. name] end

function signals.any(id) return rows[id .. ' !'] ~= false end

-- forget lets a signal that has been undone be sent again.
function signals.forget(id, name)
  local names = rows[id .. ' !']
  local from, to = find(names .. ' ', ' ' .. name .. ' ', 1, true)
  names = sub(names, 1, from - 1) .. sub(names, to)
  set(id .. ' !', names ~= '' and names)
  set(id .. ' !' .. name, false)
end

function signals.erase(id)
  if not signals.any(id) then return end
  for name in gmatch(rows[id .. ' !'], '%S+') do set(id .. ' !' .. name, false) end
  set(id .. ' !', false)
  set(id .. ' cancel', false)
end

-- send replies '', or 'no run', 'ended', 'no step' or 'duplicate'.
signals.send = {width = 3}
function signals.send.want(id, name)
  jobs.want(id)
  for _, suffix in ipairs({'', ' cancel', ' !', ' !' .. name}) do runs.want(id .. suffix) end
end
function signals.send.run(id, name, payload)
  local job = jobs.load(id)
  if not job or not jobs.isRun(job.lane) then return 'no run' end
  local run, names = runs.load(id), rows[id .. ' !'] or ''
  local live = run and run.phase == 'running'
  if jobs.ENDED[job.state] or sub(job.flag, 1, 1) == 'c' or rows[id .. ' cancel'] or run and not live and run.phase ~= 'ended' then
    return 'ended'
  end
  local index = run and graphs.waiter(run, name)
  if run and not index or select(2, string.gsub(names, ' ', ' ')) >= MOST then return 'no step' end
  if signals.payload(id, name) then return 'duplicate' end
  set(id .. ' !', names .. ' ' .. name)
  set(id .. ' !' .. name, payload)
  local step = live and steps.load(run, index)
  if step and step.state == 'running' then
    timers.clear('steps ' .. index .. ' ' .. id)
    steps.succeed(run, step, payload)
    drive.work(run)
  end
end
