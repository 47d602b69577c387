-- Who holds a key. A key's row in LOCKS has an entry for each hold:
--   \n<hold> <mode> <token> <deadline> <note> <label>
-- mode: x (exclusive), s (shared), a number of permits, or r<n>/<ms> (a rate).
-- note: the re-entry depth, 'revoked', or 'kept' once released with time to go.
-- Shared entries come after all others. Entries that start with + belong to
-- lines.lua, and those with * to entries.lua.

local RATE = 114 -- 'r'
local byte = string.byte

local locate, splice, home = entries.locate, entries.splice, entries.home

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
  local from, to, _, _, _, used = locate(row or '', id, find(row or '', '\n' .. id .. ' ', 1, true))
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
    elseif not home(key, '\n' .. id .. ' ') then
      if mode == 's' then entries.share(key, '\n' .. id .. ' ', entry, deadline) else setLock(key, entry .. holders.live(row)) end
    end
  end
end

-- amend gives a hold's entry on one key a new deadline or note.
function holders.amend(id, key, deadline, note)
  local field, row, at = home(key, '\n' .. id .. ' ')
  if not field then return end
  local from, to, mode, token, old, was, label = locate(row, id, at)
  splice(field, row, from, to,
    '\n' .. id .. ' ' .. mode .. ' ' .. token .. ' ' .. (deadline or old) .. ' ' .. (note or was) .. ' ' .. label)
  if field ~= key then entries.summarize(key, field) end
end

-- renew extends a hold on all its keys or none, and returns its token ('' if it
-- has no keys), or nil if it has lapsed, ended or been revoked. Only an exact
-- renewal shortens a lease.
function holders.renew(id, request, lease, depth, exact)
  local start, token = '\n' .. id .. ' ', ''
  for pass = #request > 2 and 1 or 2, 2 do -- several keys are all checked first
    for i = 2, #request, 2 do
      local key = request[i]
      if byte(request[i - 1]) ~= RATE then
        local field, row, at = home(key, start)
        if not field then return end
        local _, to, granted, deadline, note = find(row, '^[^ ]+ ([^ ]+) ([^ ]+) ([0-9]+)', at + #start)
        local left = to and tonumber(deadline) - now
        if not left or left <= 0 then return end
        token = granted
        if pass == 2 then
          local renewed = (exact or left < tonumber(lease)) and after(lease) or deadline
          setLock(field, sub(row, 1, to - #note - #deadline - 1) .. renewed .. ' ' .. (depth or note) .. sub(row, to + 1))
          if field ~= key then entries.summarize(key, field) end
        end
      end
    end
  end
  return token
end

-- release frees a hold's keys, now or in keep ms, and tells whether it was live.
function holders.release(id, request, keep)
  local start, held = '\n' .. id .. ' ', false
  for i = 2, #request, 2 do
    local key = request[i]
    local field, row, at = home(key, start)
    if field then
      held = tonumber(match(row, '^[^ ]+ [^ ]+ ([^ ]+)', at + #start)) > now
      if held and keep ~= '0' then
        holders.amend(id, key, after(keep), 'kept')
      else
        splice(field, row, at, (find(row, '\n', at + 1, true) or #row + 1) - 1, '')
        if field ~= key then entries.summarize(key, field) end
      end
      row = locks[key]
      if row and find(row, '\n+', 1, true) then turns.stir(key, request[i - 1] ~= 's') end
    end
  end
  return held
end
