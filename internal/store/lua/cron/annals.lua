-- A schedule's history, the latest line first:
--   <outcome> <tick> <last tick> <count> <time> <cause> <reason> <job> <state>
-- The state is '=' while a tick's own job has not ended, and then '=<state>'.
-- Row h has the recent lines and row o the older, so most ticks copy little.

local RECENT, OLDER = 500, 3500 -- bytes, for about 50 lines in all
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
  if #rest > RECENT then
    local older = rest .. (rows['o ' .. s.name] or '')
    setRow('o ' .. s.name, sub(older, 1, #older > OLDER and find(older, '\n', OLDER, true) or -1))
    rest = ''
  end
  setRow('h ' .. s.name, line .. '\n' .. rest)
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

local function amend(row, job)
  local history = rows[row] or ''
  local _, at = find(history, job.id .. ' =', 1, true)
  if at then setRow(row, sub(history, 1, at) .. job.state .. sub(history, (find(history, '\n', at, true)))) end
  return at
end

function annals.ended(name, job)
  if not amend('h ' .. name, job) then amend('o ' .. name, job) end
end
