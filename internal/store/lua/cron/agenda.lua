-- How schedulers learn what is due, and advance it. Go works out the times, as
-- Lua knows no zones; a compare-and-set lets one node's answer count.
--
-- SCHEDULES has 'cursor': '<deadline> <member of AGENDA>'. What is due up to that
-- member has been handed out, so nodes share the work. After the deadline, what
-- is left is handed out again.

local HANDOUT, POLL = 500, 1000
local MOST, MOST_BYTES = 60, 1048576 -- of the schedules in one reply, and their jobs
local NAME_AT = #'due 1234567890123 ' + 1
local rows, index = schedules.rows, schedules.index

-- wanted tells whether a due schedule is to be advanced, and else puts it aside.
local function wanted(s)
  if s.owners == '-' or declarers.live(s) ~= '' then
    if not schedules.paused(s) then return true end
  elseif sub(s.mode, -1) == '!' then
    return schedules.erase(s)
  else
    s.mode = s.mode .. '!'
  end
  schedules.plan(s)
end

-- due renews a node's lease. It replies '<epoch> <now> <ms until it should ask
-- again>', then '\31<name> <row s>' for each schedule that the node is to advance:
-- none unless it has made its declarations in this epoch.
agenda.due = {width = 3}
function agenda.due.want()
  schedules.wantRow('nodes')
  schedules.wantRow('cursor')
end
function agenda.due.run(node, lease, declared)
  local epoch = declarers.beat(node, tonumber(lease))
  local out = {epoch .. ' ' .. after(0) .. ' '}
  if epoch ~= declared then return out[1] .. '0' end

  local deadline, cursor = match(rows.cursor or '0', '^(%d+) ?(.*)')
  deadline = tonumber(deadline)
  if deadline <= now or deadline > now + HANDOUT then deadline, cursor = math.huge, 'due' end
  local members = index.range('(' .. cursor, format('(due %013d', now + 1), format('%d', MOST))
  for _, member in ipairs(members) do schedules.want(sub(member, NAME_AT)) end
  local bytes = 0
  for _, member in ipairs(members) do
    local s = schedules.load(sub(member, NAME_AT))
    if wanted(s) then
      out[#out + 1], bytes = s.name .. ' ' .. rows['s ' .. s.name], bytes + s.size
    end
    cursor = member
    if bytes > MOST_BYTES then break end
  end

  local again = now
  if members[1] then
    schedules.setRow('cursor', format('%d ', min(deadline, now + HANDOUT)) .. cursor)
  else
    local soonest = index.range('(' .. cursor, '(due!', '1')[1]
    again = min(deadline, now + POLL, soonest and tonumber(sub(soonest, 5, 17)) or math.huge)
  end
  out[1] = out[1] .. format('%d', again - now)
  return concat(out, '\31')
end

-- advance settles a schedule's ticks up to a time, unless it has changed since it
-- was read. It replies with the lines that it adds to the history. On a full
-- server it only replies 'full', which counts as downtime.
--   read:   '<from> <digest>', as they were
--   missed: '' or '<first> <last> <count>'
--   due:    the ticks to run, as ticks.lua describes them
agenda.advance = {width = 6}
function agenda.advance.want(name, _, _, _, _, due)
  intake.full()
  schedules.want(name)
  if due == '' then return end
  schedules.wantRow('j ' .. name)
  schedules.wantRow('h ' .. name)
  jobs.wantEnvelope(match(due, '^[^,]+'))
end
function agenda.advance.run(name, read, settled, upcoming, missed, due)
  local s = schedules.load(name)
  if not s or s.from .. ' ' .. s.digest ~= read or schedules.paused(s) then return end
  if intake.full() then return 'full' end
  annals.listen()
  if missed ~= '' then annals.miss(s, missed, sub(s.mode, 1, 1) == 'r' and 'paused' or 'downtime') end
  s.from, s.settled, s.mode = 't' .. upcoming, settled, 'on'
  if due ~= '' then ticks.admit(s, due) end
  schedules.plan(s)
  return annals.heard()
end
