-- A schedule's history, the latest line first:
--   <outcome> <tick> <last tick> <count> <time> <cause> <reason> <job> <state>
-- The state is '=' while a tick's own job has not ended, and then '=<state>'.

local BYTES = 4000 -- about 50 lines
local rows, setRow = schedules.rows, schedules.setRow
local heard
fresh(function() heard = nil end)

-- listen starts to collect the lines that heard returns.
function annals.listen() heard = {} end

function annals.heard()
  local lines = concat(heard, '\n')
  heard = nil
  return lines
end

local function write(s, line, rest)
  local cut = #rest > BYTES and find(rest, '\n', BYTES - #line, true)
  setRow('h ' .. s.name, line .. '\n' .. (cut and sub(rest, 1, cut) or rest))
end

local function describe(outcome, times, cause, reason, job)
  local line = outcome .. ' ' .. times .. ' ' .. after(0) .. ' ' .. cause .. ' ' .. reason .. ' ' .. job
  if heard then heard[#heard + 1] = line end
  return line
end

function annals.ran(s, tick, cause, id)
  write(s, describe('ran', tick .. ' - 1', cause, '-', id .. ' ='), rows['h ' .. s.name] or '')
end

-- queued is only heard. The tick enters the history when its job is made.
function annals.queued(tick, cause, id) describe('queued', tick .. ' - 1', cause, '-', id .. ' -') end

function annals.miss(s, times, reason)
  write(s, describe('missed', times, 'schedule', reason, '- -'), rows['h ' .. s.name] or '')
end

-- skip shares a line with the ticks before it that were skipped for the same job.
function annals.skip(s, tick, cause, reason)
  local history, why = rows['h ' .. s.name] or '', cause .. ' ' .. reason .. ' ' .. s.active .. ' -'
  local line = describe('skipped', tick .. ' - 1', cause, reason, s.active .. ' -')
  local first, count, same, from = match(history, '^skipped (%d+) %S+ (%d+) %d+ ([^\n]*)\n()')
  if same == why then
    line, history = format('skipped %s %s %d %s %s', first, tick, count + 1, after(0), why), sub(history, from)
  end
  write(s, line, history)
end

function annals.ended(name, job)
  local history = rows['h ' .. name] or ''
  local _, at = find(history, job.id .. ' =', 1, true)
  if at then setRow('h ' .. name, sub(history, 1, at) .. job.state .. sub(history, (find(history, '\n', at, true)))) end
end
