-- A schedule's records. SCHEDULES has, under a letter, a space and its name:
--   s  <from> <due> <settled> <mode> <active> <waiting> <owners> <terms>
--      terms: <digest> <timing> <overlap> <start within> <size of j> <what only Go reads>
--   j  <spec>\t<body> of its jobs, with a stand-in for the tick
--   b  its backlog (ticks.lua)       h, o  its history (annals.lua)
-- AGENDA has 'name <name>' for listings, and 'due <due> <name>' for agenda.lua.
--
-- from:    t<time>: its next tick; a<time>: its ticks are those after this
-- settled: no tick up to this time is made again, even if the clock goes back
-- mode:    on, paused or resumed (until it is next advanced), then ! once retired
-- active:  the latest tick's job, until that ends
-- owners:  see declarers.lua; - if it was set at run time

local KEEP = 7 * 86400000 -- how long a retired schedule waits to be declared again
local rows, setRow, wantRow = hash(SCHEDULES)
local index = sorted.open(AGENDA)
local loaded, rung
fresh(function() loaded, rung = {}, false end)

schedules.rows, schedules.setRow, schedules.wantRow, schedules.index = rows, setRow, wantRow, index

function schedules.want(name) wantRow('s ' .. name) end

-- load returns a schedule, the same table each time, or nil.
function schedules.load(name)
  local row = not loaded[name] and rows['s ' .. name]
  if row then
    local from, due, settled, mode, active, waiting, owners, terms, digest, overlap, within, size =
      match(row, '^(%S+) (%d+) (%d+) (%S+) (%S+) (%d+) (%S+) ((%S+) %S+ (%S+) (%d+) (%d+) .*)')
    loaded[name] = {
      name = name, from = from, due = due, settled = settled, mode = mode, active = active, waiting = waiting,
      owners = owners, terms = terms, digest = digest, overlap = overlap, within = within, size = size,
    }
  end
  return loaded[name]
end

function schedules.save(s)
  setRow('s ' .. s.name, s.from .. ' ' .. s.due .. ' ' .. s.settled .. ' ' .. s.mode .. ' ' .. s.active .. ' '
    .. s.waiting .. ' ' .. s.owners .. ' ' .. s.terms)
end

function schedules.paused(s) return sub(s.mode, 1, 1) == 'p' end

-- plan saves a schedule, to be looked at when its next tick is due. One that is
-- paused or retired is looked at only to see whether it can be erased.
function schedules.plan(s)
  local idle = schedules.paused(s) or sub(s.mode, -1) == '!'
  local due = idle and now + KEEP or math.max(sub(s.from, 1, 1) == 't' and tonumber(sub(s.from, 2)) or 0, now + 1)
  if s.due then index.remove('due ' .. s.due .. ' ' .. s.name) end
  s.due = format('%013d', due)
  index.add('due ' .. s.due .. ' ' .. s.name)
  schedules.save(s)
  return due
end

-- replan is plan for a change that schedulers do not know of.
function schedules.replan(s)
  if schedules.plan(s) < now + 1000 and not rung then
    rung = true
    bells.tell('work.', META .. ' %cron')
  end
end

function schedules.create(name)
  index.add('name ' .. name)
  loaded[name] = {name = name, from = 'a' .. after(0), settled = '0', mode = 'on', active = '-', waiting = '0', owners = '-'}
  return loaded[name]
end

-- define gives a schedule its terms and job. A tick that is already due stays
-- so, and the next one stays unless the timing has changed.
function schedules.define(s, terms, job)
  if s.terms == terms then return end
  local timing = '^%S+ (%S+)'
  if s.terms and match(s.terms, timing) ~= match(terms, timing) and tonumber(sub(s.from, 2)) > now then
    s.from = format('a%d', math.max(now, tonumber(s.settled)))
  end
  s.terms = terms
  s.digest, s.overlap, s.within, s.size = match(terms, '^(%S+) %S+ (%S+) (%d+) (%d+)')
  setRow('j ' .. s.name, job)
end

function schedules.erase(s)
  index.remove('name ' .. s.name)
  index.remove('due ' .. s.due .. ' ' .. s.name)
  for letter in gmatch('sjbho', '.') do setRow(letter .. ' ' .. s.name, false) end
  loaded[s.name] = nil
end

-- set replies 'ok', 'declared' or 'full'.
schedules.set = {width = 3}
function schedules.set.want(name)
  intake.full()
  schedules.want(name)
end
function schedules.set.run(name, terms, job)
  local s = schedules.load(name)
  if s and declarers.live(s) ~= '' then return 'declared' end
  if intake.full() then return 'full' end
  s = s or schedules.create(name)
  s.owners, s.mode = '-', match(s.mode, '%a+')
  schedules.define(s, terms, job)
  schedules.replan(s)
  return 'ok'
end

-- operation makes an operation on a schedule, which replies 'unknown' if there is none.
function schedules.operation(width, run)
  return {width = width, want = schedules.want, run = function(name, ...)
    local s = schedules.load(name)
    return s and (run(s, ...) or 'ok') or 'unknown'
  end}
end

schedules.delete = schedules.operation(1, function(s)
  if declarers.live(s) ~= '' then return 'declared' end
  schedules.erase(s)
end)

schedules.pause = schedules.operation(1, function(s)
  s.mode = 'paused' .. match(s.mode, '!?$')
  schedules.plan(s)
end)

schedules.resume = schedules.operation(1, function(s)
  if not schedules.paused(s) then return end
  s.mode = 'resumed' .. match(s.mode, '!?$')
  schedules.replan(s)
  ticks.drain(s)
end)

-- read replies '<now> <1 if retired> <live owners>\t<row s>\t<history>\31<row j>'.
-- Unless more names them, it leaves out the 'job', and the 'history' after its latest line.
schedules.read = schedules.operation(2, function(s, more)
  local history = rows['h ' .. s.name] or ''
  return after(0) .. (declarers.retired(s) and ' 1 ' or ' 0 ') .. declarers.live(s) .. '\t' .. rows['s ' .. s.name]
    .. '\t' .. (more == 'history' and history .. (rows['o ' .. s.name] or '') or match(history, '^[^\n]*'))
    .. '\31' .. (more == 'job' and rows['j ' .. s.name] or '')
end)
function schedules.read.want(name)
  schedules.want(name)
  wantRow('h ' .. name)
end
