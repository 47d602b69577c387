-- Runs a batch of operations, once.
--
-- ARGV: format, channel prefix, sender, sequence number, then each operation's
-- name ('module.op') and arguments. An operation is a table of its module:
--   width  the number of its arguments
--   want   optional; names the rows that run will read, and writes nothing
--   run    returns the reply, as text
-- The result is the replies, apart by \30, then any attached texts. A reply that
-- starts with \21 is an error, which fails that operation alone.
--
-- A sender has one batch in flight. Its last result is kept, so a batch that
-- is sent again gets the same result and changes nothing.

local named = setmetatable({}, {__index = function(known, name)
  local module, field = match(name, '^(%w+)%.(%w+)$')
  known[name] = modules[module][field]
  return rawget(known, name)
end})

local function failure(err)
  return '\21' .. string.gsub(type(err) == 'table' and err.err or tostring(err), '%c', ' ')
end

local function prefetch(args)
  local at = 5
  while args[at] do
    local op = named[args[at]]
    local last = at + op.width
    if op.want then op.want(unpack(args, at + 1, last)) end
    at = last + 1
  end
end

local function perform(args)
  local replies, n, at = {''}, 0, 5
  while args[at] do
    local op = named[args[at]]
    local last = at + op.width
    local ok, reply = pcall(op.run, unpack(args, at + 1, last))
    n, at = n + 1, last + 1
    replies[n] = ok and (reply or '') or failure(reply)
    if stirred then
      ok, reply = pcall(turns.settle)
      if not ok then replies[n] = failure(reply) end
    end
  end
  return n == 1 and replies[1] or concat(replies, '\30')
end

local function run(maybeFull)
  local layout, sender, sequence = ARGV[1], ARGV[3], ARGV[4]
  wantMeta('format')
  wantMeta('counter')
  if sender ~= '' then wantMeta(sender) end
  prefetch(ARGV)
  if not meta.format then
    setMeta('format', layout)
  elseif meta.format ~= layout then
    return redis.error_reply('FORMAT ' .. meta.format)
  end

  -- A full server lets a script write once it has deleted something. Only new
  -- jobs are refused there, so that running work can renew and finish.
  if maybeFull then call('HDEL', META, '') end

  local last = sender ~= '' and meta[sender]
  if last then
    local previous, from = match(last, '^([0-9]+) [0-9]+ ()')
    if previous == sequence then
      setMeta(sender, last) -- WAIT vouches only for what this call writes
      return sub(last, from)
    elseif tonumber(previous) > tonumber(sequence) then
      return redis.error_reply('STALE the sender has given up on this batch')
    end
  end

  local result = perform(ARGV)
  if sender ~= '' then setMeta(sender, sequence .. ' ' .. after(0) .. ' ' .. result) end
  if counter then setMeta('counter', stamped) end
  return result
end

return function(args, maybeFull)
  local clock = call('TIME')
  ARGV, micros = args, clock[1] * 1000000 + clock[2]
  now = (micros - micros % 1000) / 1000
  local result = run(maybeFull)
  if type(result) == 'string' then
    attached[1] = result
    result = attached
  end
  for i = #flushes, 1, -1 do flushes[i]() end
  for i = 1, #resets do resets[i]() end
  ARGV = nil
  return result
end
