-- Finds and changes a hold's entry, as holders.lua describes it.
--
-- Changing an entry rewrites its row. So when a key has many readers, the later
-- ones go in annexes, the rows '<key> <n>'. In the key's own row each annex stands as
-- one reader, '*<n>', with the latest deadline of those in it.

local CROWDED, ANNEXES = 1024, 128 -- bytes of a row; annexes of a key
local byte = string.byte

local function annex(key, start)
  local a, b, c = byte(start, -4, -2)
  return key .. format(' %d', (a * 1369 + b * 37 + c) % ANNEXES)
end

-- home returns the field and the row with the entry that starts '\n<hold> ', and where it is.
function entries.home(key, start)
  local row = locks[key]
  if not row then return end
  local at = find(row, start, 1, true)
  if at then return key, row, at end
  if not find(row, '\n*', 1, true) then return end
  local field = annex(key, start)
  at = find(locks[field] or '', start, 1, true)
  if at then return field, locks[field], at end
end

-- locate returns where the entry at a place starts and ends, and its fields.
function entries.locate(row, id, at)
  if not at then return end
  local _, last, mode, token, deadline, note, label = find(row, '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^\n]+)', at + #id + 2)
  return at, last, mode, token, deadline, note, label
end

function entries.splice(field, row, from, to, entry)
  local changed = (from == 1 and to == #row) and entry or sub(row, 1, from - 1) .. entry .. sub(row, to + 1)
  setLock(field, changed ~= '' and changed)
end

-- summarize brings the entry that stands for an annex up to date, given a deadline just added to it if any.
function entries.summarize(key, field, added)
  local row, id, latest = locks[key] or '', '*' .. sub(field, #key + 2), tonumber(added or '0')
  local from, to, _, _, was = entries.locate(row, id, find(row, '\n' .. id .. ' ', 1, true))
  if added then
    latest = math.max(latest, tonumber(was or '0'))
  else
    for deadline in gmatch(locks[field] or '', ' s [0-9]+ ([0-9]+)') do latest = math.max(latest, tonumber(deadline)) end
  end
  if latest == tonumber(was or '0') then return end
  entries.splice(key, row, from or #row + 1, to or #row, latest > 0 and format('\n%s s 0 %d - -', id, latest) or '')
end

-- share adds a reader's entry to a key that has a row.
function entries.share(key, start, entry, deadline)
  local row = locks[key]
  if #row < CROWDED then return setLock(key, row .. entry) end
  local field = annex(key, start)
  setLock(field, (locks[field] or '') .. entry)
  entries.summarize(key, field, deadline)
end

-- all returns a key's row with its annexes.
function entries.all(key)
  local rows = {locks[key] or ''}
  for n in gmatch(rows[1], '\n%*(%d+)') do rows[#rows + 1] = locks[key .. ' ' .. n] or '' end
  return concat(rows)
end
