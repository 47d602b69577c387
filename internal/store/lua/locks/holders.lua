-- Who holds a key. A key's row in LOCKS has an entry for each hold:
--   \n<hold> <mode> <token> <deadline> <note> <label>
-- mode: x (exclusive), s (shared), a number of permits, or r<n>/<ms> (a rate).
-- note: the re-entry depth, 'revoked', or 'kept' once released with time to go.
-- Shared entries come after all others. Entries that start with + belong to lines.lua.

local RATE = 114 -- 'r'
local byte = string.byte

-- locate returns where a hold's entry starts and ends, and its fields.
local function locate(row, id)
  local from, to = find(row or '', '\n' .. id .. ' ', 1, true)
  if not from then return end
  local _, last, mode, token, deadline, note, label = find(row, '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^\n]+)', to + 1)
  return from, last, mode, token, tonumber(deadline), note, label
end

local function splice(key, row, from, to, entry)
  row = (from == 1 and to == #row) and entry or sub(row, 1, from - 1) .. entry .. sub(row, to + 1)
  setLock(key, row ~= '' and row)
  return row
end

-- live returns row without the holds that have lapsed.
function holders.live(row)
  return (string.gsub(row, '(\n[^+]%S* %S+ %d+ (%d+) %S+ %S+)', function(entry, deadline)
    return tonumber(deadline) > now and entry or ''
  end))
end

-- blocker returns when the holds that keep mode off a key can lapse, or nil if
-- there are none. Of requests that disagree about permits, the lowest counts.
function holders.blocker(row, mode, pass)
  local permits, rate = tonumber(mode), tonumber(match(mode, '^r(%d+)') or '')
  local limit, used, soonest = permits or rate, 0, math.huge
  for id, held, deadline, note in gmatch(row, '\n([^+]%S*) (%S+) %d+ (%d+) (%S+)') do
    if mode == 's' and held == 's' then return end
    deadline = tonumber(deadline)
    if deadline > now and not (id == pass and (held == 'x' or held == mode)) then
      if permits and tonumber(held) then
        limit, used = min(limit, tonumber(held)), used + 1
      elseif rate and byte(held) == RATE then
        used = used + (tonumber(note) or 1)
      else
        return deadline
      end
      soonest = min(soonest, deadline)
    end
  end
  if used > 0 and used >= limit then return soonest end
end

-- A start counts against a rate for one period. Starts within a fiftieth of it
-- share an entry, whose note is their number.
local function spend(key, row, mode, token)
  local period = tonumber(match(mode, '%d+$'))
  local id = format('@%d', now - now % math.ceil(period / 50))
  local from, to, _, _, _, used = locate(row, id)
  local entry = format('\n%s %s %s %s %d -', id, mode, token, after(period), (tonumber(used or '') or 0) + 1)
  if from then splice(key, row, from, to, entry) else setLock(key, entry .. holders.live(row or '')) end
end

-- grant adds a hold to the keys of request that do not have it yet.
function holders.grant(id, request, token, deadline, label)
  for i = 1, #request, 2 do
    local mode, key = request[i], request[i + 1]
    local row = locks[key]
    local entry = '\n' .. id .. ' ' .. mode .. ' ' .. token .. ' ' .. deadline .. ' 1 ' .. label
    if mode ~= 'x' and byte(mode) == RATE then
      spend(key, row, mode, token)
    elseif not row then
      setLock(key, entry)
    elseif not find(row, '\n' .. id .. ' ', 1, true) then
      setLock(key, mode == 's' and row .. entry or entry .. holders.live(row))
    end
  end
end

-- amend gives a hold's entry on one key a new deadline or note.
function holders.amend(id, key, deadline, note)
  local row = locks[key]
  local from, to, mode, token, old, was, label = locate(row, id)
  if not from then return end
  local entry = '\n' .. id .. ' ' .. mode .. ' ' .. token .. ' ' .. (deadline or format('%d', old))
  return splice(key, row, from, to, entry .. ' ' .. (note or was) .. ' ' .. label)
end

-- renew extends a hold on all its keys or none, and returns its token ('' if it
-- has no keys), or nil if it has lapsed, ended or been revoked. Only an exact
-- renewal shortens a lease.
function holders.renew(id, request, lease, depth, exact)
  local token, latest = '', 0
  for i = 1, #request, 2 do
    if byte(request[i]) ~= RATE then
      local from, _, _, found, deadline, note = locate(locks[request[i + 1]], id)
      if not from or deadline <= now or not tonumber(note) then return end
      token, latest = found, deadline
    end
  end
  local deadline = (exact or latest < now + lease) and after(lease) or nil
  for i = 2, #request, 2 do holders.amend(id, request[i], deadline, depth) end
  return token
end

-- release frees a hold's keys, now or in keep ms, and tells whether it had any.
function holders.release(id, request, keep)
  local start, had = '\n' .. id .. ' ', false
  for i = 2, #request, 2 do
    local key = request[i]
    local row = locks[key]
    local from = row and find(row, start, 1, true)
    if from then
      had = true
      if keep ~= '0' and select(5, locate(row, id)) > now then
        row = holders.amend(id, key, after(keep), 'kept')
      else
        row = splice(key, row, from, (find(row, '\n', from + 1, true) or #row + 1) - 1, '')
      end
      if row ~= '' and find(row, '\n+', 1, true) then turns.stir(key, request[i - 1] ~= 's') end
    end
  end
  return had
end
