-- Rare operations on the lock table as a whole.

local SENDER_AGE = 600000 -- far longer than anyone resends a batch

-- scan visits the next few fields of a hash, going on where the last scan stopped.
local function scan(key, cursor, visit)
  local page = call('HSCAN', key, meta[cursor] or '0', 'COUNT', '100')
  setMeta(cursor, page[1] ~= '0' and page[1])
  for i = 1, #page[2], 2 do visit(page[2][i]) end
end

-- sweep removes what dead nodes left on keys that nobody asks for again.
-- It replies 'more' if another sweep is likely to find more.
upkeep.sweep = {width = 0}
function upkeep.sweep.run()
  local keys, found, cursor, funds = {}, 0, meta['swept locks'], budget
  scan(LOCKS, 'swept locks', function(key)
    wantLock(key)
    keys[#keys + 1] = key
  end)
  for _, key in ipairs(keys) do
    local row = locks[key] or ''
    local live = holders.live(row)
    if live ~= row then
      setLock(key, live ~= '' and live)
      found = found + 1
    end
    for line in gmatch(live, '\n%+(..%-) ') do lines.head(key, line) end
    if find(live, '\n+', 1, true) then turns.stir(key, live ~= row) end
  end
  found = found + funds - budget -- the waiters that were dropped
  if budget <= 0 then setMeta('swept locks', cursor) end
  turns.ring()
  scan(META, 'swept meta', function(field)
    local used = sub(field, 1, 7) == 'sender ' and match(meta[field] or '', '^%d+ (%d+)')
    if used and tonumber(used) < now - SENDER_AGE then setMeta(field, false) end
  end)
  return found > 10 and 'more' or ''
end

-- lift has all later tokens be above this one.
upkeep.lift = {width = 1}
function upkeep.lift.run(token)
  stamp()
  counter = math.max(counter, tonumber(token))
  stamp()
end

-- revoke refuses the renewals of a key's holds, or of the one named.
-- A hold that is only kept ends at once. It replies with their number.
upkeep.revoke = {width = 2}
function upkeep.revoke.run(key, only)
  local count = 0
  for id, note in gmatch(holders.live(entries.all(key)), '\n([^+@*]%S*) %S+ %d+ %d+ (%S+)') do
    if only == '' or only == id then
      count = count + 1
      if note == 'kept' then holders.release(id, {'x', key}, '0') else holders.amend(id, key, nil, 'revoked') end
    end
  end
  return format('%d', count)
end
