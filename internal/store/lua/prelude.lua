-- What every module can use. script.go puts the names of the Redis keys (META,
-- LOCKS, ...) before this file, and the modules and batch.lua after it.
--
-- Records are text: fields apart by spaces, '-' for none. Go escapes spaces and
-- control characters in whatever users wrote. Times are Redis's, in milliseconds.
-- Patterns that run for every operation spell out their classes, which is faster.

local call, find, match, gmatch, sub = redis.call, string.find, string.match, string.gmatch, string.sub
local format, concat, min = string.format, table.concat, math.min
local tonumber, unpack, next, pcall, setmetatable = tonumber, unpack, next, pcall, setmetatable

-- The call's arguments, and its time in microseconds and milliseconds.
local ARGV, micros, now

-- Where Redis has functions, all this stays loaded between calls. So what belongs
-- to one call is made by a function given to fresh, which runs again after each.
local resets = {}
local function fresh(reset)
  resets[#resets + 1] = reset
  reset()
end

-- The functions that write what a call has buffered. They run after each, last first.
local flushes = {}

local budget   -- open-ended work spends from it, and leaves the rest to a later call
local stirred  -- set when waiters may be able to go on; batch.lua then calls turns.settle
local attached -- texts that go with the result as they are, and are not kept for a resend
local counter, stamped, deadlines, requests
fresh(function() budget, stirred, attached, counter, deadlines, requests = 400, false, {''}, nil, {}, {} end)

local CHUNK = 1000 -- unpack fails on long lists

local function variadic(command, key, list, n)
  for i = 1, n, CHUNK do
    call(command, key, unpack(list, i, n - i < CHUNK and n or i + CHUNK - 1))
  end
end

-- Redis keeps a small hash or sorted set as a list, which is slow to change in
-- bulk, unless it has once had something this long.
local LONG, BULK = string.rep(' ', 65), 16

-- hash caches a Redis hash, so that a batch costs a few variadic commands.
--   rows[field]        the value, or false
--   set(field, value)  false deletes
--   want(field)        has the next read fetch this field too
local function hash(key)
  local changed, fetched, wanted, count, used = nil, nil, {}, 0, true
  local toChanged, toFetched, toRedis = {}, {}, {} -- where a read looks, in turn
  local function want(field)
    count = count + 1
    wanted[count] = field
  end
  local function set(field, value) changed[field] = value end
  function toRedis.__index(_, field)
    if wanted[1] ~= field or count == 0 then want(field) end
    for from = 0, count - 1, CHUNK do
      local values = call('HMGET', key, unpack(wanted, from + 1, count - from < CHUNK and count or from + CHUNK))
      for i = 1, #values do fetched[wanted[from + i]] = values[i] end
    end
    count, used = 0, true
    return fetched[field]
  end
  fresh(function()
    if used then
      fetched, used = setmetatable({}, toRedis), false
      toFetched.__index = fetched
    end
    if not changed then
      changed = setmetatable({}, toFetched)
      toChanged.__index = changed
    end
    if wanted[CHUNK] then wanted = {} end
    count = 0
  end)
  flushes[#flushes + 1] = function()
    if next(changed) == nil then return end
    local written, w, deleted, d = {false, false, false, false}, 0, {false}, 0
    for field, value in next, changed do
      if value then
        written[w + 1], written[w + 2], w = field, value, w + 2
      else
        deleted[d + 1], d = field, d + 1
      end
    end
    if w > BULK then written[w + 1], written[w + 2], deleted[d + 1], w, d = LONG, '', LONG, w + 2, d + 1 end
    if w > 0 then variadic('HSET', key, written, w) end
    if d > 0 then variadic('HDEL', key, deleted, d) end
    changed = nil
  end
  return setmetatable({}, toChanged), set, want
end

local meta, setMeta, wantMeta = hash(META)
local locks, setLock, wantLock = hash(LOCKS)

-- stamp returns a token or ticket: above every earlier one of the partition,
-- and not below the time, so that it keeps rising when Redis loses data.
local function stamp()
  counter = counter and counter + 1 or math.max((tonumber(meta.counter) or 0) + 1, micros)
  stamped = format('%d', counter)
  return stamped
end

local function after(ms)
  local deadline = deadlines[ms]
  if not deadline then
    deadline = format('%d', now + ms)
    deadlines[ms] = deadline
  end
  return deadline
end

-- parse turns a request, '[^pass ]mode:key mode:key ...', into the list
-- {mode, key, mode, key, ...}, and wants its keys' rows. A request with a pass
-- is nested, and is not hindered by the hold of that name.
local function parse(text)
  local request = requests[text]
  if request then return request end
  local colon = not find(text, ' ', 1, true) and find(text, ':', 1, true)
  if colon then
    local key = sub(text, colon + 1)
    request = {sub(text, 1, colon - 1), key}
    wantLock(key)
  else
    request = {pass = match(text, '^%^(%S*)')}
    for m, k in gmatch(text, '([%w/]+):(%S+)') do
      request[#request + 1] = m
      request[#request + 1] = k
      wantLock(k)
    end
  end
  requests[text] = request
  return request
end
