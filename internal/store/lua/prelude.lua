-- What every module can use. script.go puts the names of the Redis keys (META,
-- LOCKS, ...) before this file, and the modules and batch.lua after it.
--
-- Records are text: fields apart by spaces, '-' for none. Go escapes spaces and
-- control characters in whatever users wrote. Times are Redis's, in milliseconds.

local call, find, match, gmatch, sub = redis.call, string.find, string.match, string.gmatch, string.sub
local format, concat, tonumber, min = string.format, table.concat, tonumber, math.min

local clock = call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = (micros - micros % 1000) / 1000

-- Open-ended work spends from this, and leaves the rest to a later script.
local budget = 400

-- The functions that write what the script has buffered.
local flushes = {}

local CHUNK = 1000 -- unpack fails on long lists

local function variadic(command, key, list, n)
  for i = 1, n, CHUNK do
    call(command, key, unpack(list, i, min(i + CHUNK - 1, n)))
  end
end

-- hash caches a Redis hash, so that a batch costs a few variadic commands.
--   rows[field]        the value, or false
--   set(field, value)  false deletes
--   want(field)        has the next read fetch this field too
local function hash(key)
  local rows, changed, wanted, count = {}, {}, {}, 0
  local function want(field)
    count = count + 1
    wanted[count] = field
  end
  local function set(field, value)
    rows[field] = value
    changed[field] = value
  end
  local function fetch(_, field)
    if wanted[1] ~= field or count == 0 then want(field) end
    for from = 0, count - 1, CHUNK do
      local values = call('HMGET', key, unpack(wanted, from + 1, min(from + CHUNK, count)))
      for i = 1, #values do
        local name = wanted[from + i]
        if changed[name] == nil then rows[name] = values[i] end
      end
    end
    count = 0
    return rows[field]
  end
  flushes[#flushes + 1] = function()
    local written, w, deleted, d = {}, 0, {}, 0
    for field, value in pairs(changed) do
      if value then
        written[w + 1], written[w + 2], w = field, value, w + 2
      else
        deleted[d + 1], d = field, d + 1
      end
    end
    variadic('HSET', key, written, w)
    variadic('HDEL', key, deleted, d)
  end
  return setmetatable(rows, {__index = fetch}), set, want
end

local meta, setMeta, wantMeta = hash(META)
local locks, setLock, wantLock = hash(LOCKS)

-- stamp returns a token or ticket: above every earlier one of the partition,
-- and not below the time, so that it keeps rising when Redis loses data.
local counter
local function stamp()
  counter = counter and counter + 1 or math.max((tonumber(meta.counter) or 0) + 1, micros)
  return format('%d', counter)
end

local deadlines = {}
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
local requests = {}
local function parse(text)
  local request = requests[text]
  if request then return request end
  local mode, key = match(text, '^(%w+):(%S+)$')
  if mode then
    request = {mode, key}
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

-- Set when waiters may be able to go on; batch.lua then calls turns.settle.
local stirred = false
