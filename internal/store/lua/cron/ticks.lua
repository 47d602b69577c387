-- Makes jobs of ticks, by their schedule's overlap rule. A tick is
--   '<job>,<cause>,<time>,<delay>,<time as text> '
-- and the backlog is the ticks that wait, the first to go first.

local MOST_WAITING = 1000
local STAND_IN = '1970-01-01T00:00:01Z'
local TICK = '([^, ]+),([^,]+),(%d+),(%d+),(%S+) '
local rows = schedules.rows

local function start(s, id, cause, time, delay, text)
  local job = rows['j ' .. s.name]
  local tab = find(job, '\t', 1, true)
  local from, to = find(job, STAND_IN, tab, true)
  budget = budget - 1 - #job / 4096
  intake.add(id, sub(job, 1, tab - 1), sub(job, tab + 1, from - 1) .. text .. sub(job, to + 1),
    delay ~= '0' and now + delay or nil, s.within ~= '0' and tonumber(s.within) or nil)
  s.active = id
  annals.ran(s, time, cause, id)
end

-- predecessor returns the job that the next tick must not overlap.
local function predecessor(s)
  local job = s.active ~= '-' and s.overlap ~= 'allow' and jobs.load(s.active)
  return job and not jobs.ENDED[job.state] and job
end

local function backlog(s) return s.waiting ~= '0' and rows['b ' .. s.name] or '' end

local function setBacklog(s, text, change)
  s.waiting = format('%d', s.waiting + change)
  schedules.setRow('b ' .. s.name, text ~= '' and text)
end

-- drain starts the waiting ticks whose turn it is, and saves the schedule.
-- While it is paused, only triggered ones start.
function ticks.drain(s)
  local text, at, started = backlog(s), 1, 0
  while at <= #text and not predecessor(s) do
    local id, cause, time, delay, written, rest = match(text, '^' .. TICK .. '()', at)
    if schedules.paused(s) and cause ~= 'trigger' then break end
    if started == 50 or started > 0 and budget <= 0 then
      timers.set('ticks ' .. s.name, now)
      break
    end
    start(s, id, cause, time, delay, written)
    at, started = rest, started + 1
  end
  if started > 0 then setBacklog(s, sub(text, at), -started) end
  schedules.save(s)
end

function ticks.ring(name)
  local s = schedules.load(name)
  if s then ticks.drain(s) end
end

-- append has ticks wait their turn, as far as there is room.
local function append(s, due, first)
  local room, taken, upto = MOST_WAITING - s.waiting, 0, 0
  for id, cause, time, _, _, rest in gmatch(due, TICK .. '()') do
    if taken < room then
      taken, upto = taken + 1, rest - 1
      if cause ~= 'catch-up' then annals.queued(time, cause, id) end
    else
      annals.skip(s, time, cause, 'backlog')
    end
  end
  setBacklog(s, first and sub(due, 1, upto) .. backlog(s) or backlog(s) .. sub(due, 1, upto), taken)
  ticks.drain(s)
end

-- supplant cancels a job, and has a tick start as soon as that has ended.
local function supplant(s, job, tick, id, cause, time)
  local text, change = backlog(s), 1
  local _, oldCause, oldTime, _, _, rest = match(text, '^' .. TICK .. '()')
  if oldCause == 'schedule' or oldCause == 'trigger' then
    annals.skip(s, oldTime, oldCause, 'replaced')
    text, change = sub(text, rest), 0
  end
  setBacklog(s, tick .. text, change)
  control.stop(job)
  if s.active ~= id then annals.queued(time, cause, id) end
end

-- admit takes one tick, or several that are made up for. Those always wait their turn.
function ticks.admit(s, due)
  local id, cause, time, delay, text = match(due, TICK)
  local job = predecessor(s)
  if cause == 'catch-up' then
    append(s, due)
  elseif not job and (s.waiting == '0' or s.overlap == 'allow' or cause == 'trigger') then
    start(s, id, cause, time, delay, text)
  elseif not job or s.overlap == 'queue' then
    append(s, due, cause == 'trigger')
  elseif s.overlap == 'replace' or job.failures ~= '0' and job.state ~= 'running' then
    supplant(s, job, due, id, cause, time)
  else
    annals.skip(s, time, cause, 'overlap')
  end
end

function ticks.ended(job, name)
  schedules.wantRow('h ' .. name)
  local s = schedules.load(name)
  if not s then return end
  annals.ended(name, job)
  if s.active ~= job.id then return end
  s.active = '-'
  ticks.drain(s)
end

-- A job that an operator retries keeps later ticks off, unless another does so already.
function ticks.retried(job, name)
  local s = schedules.load(name)
  if not s or predecessor(s) then return end
  s.active = job.id
  schedules.save(s)
end

local function manual(act)
  local op = schedules.operation(2, function(s, due)
    return intake.full() and 'full' or act(s, due)
  end)
  function op.want() intake.full() end
  return op
end

-- trigger replies with lines of history, of which the last is the tick's own.
ticks.trigger = manual(function(s, tick)
  annals.listen()
  ticks.admit(s, tick)
  schedules.save(s)
  return annals.heard()
end)

-- backfill takes all of some ticks, or replies 'crowded'.
ticks.backfill = manual(function(s, due)
  local _, count = string.gsub(due, ' ', ' ')
  if s.waiting + count > MOST_WAITING then return 'crowded' end
  setBacklog(s, backlog(s) .. due, count)
  ticks.drain(s)
end)
