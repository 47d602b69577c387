-- Runs a batch of operations, once.
--
-- ARGV: format, channel prefix, sender, sequence number, then each operation's
-- name ('module.op') and arguments. An operation is a table of its module:
--   width  the number of its arguments
--   want   optional; names the rows that run will read, and writes nothing
--   run    returns the reply, as text
-- The result is the replies, apart by \30. A reply that starts with \21 is an
-- error, which fails that operation alone.
--
-- A sender has one batch in flight. Its last result is kept, so a batch that
-- is sent again gets the same result and changes nothing.

local FORMAT, SENDER, SEQUENCE = ARGV[1], ARGV[3], ARGV[4]

wantMeta('format')
wantMeta('counter')
if SENDER ~= '' then wantMeta(SENDER) end

local ops, named, at = {}, {}, 5
while ARGV[at] do
  local name = ARGV[at]
  local op = named[name]
  if not op then
    local module, field = match(name, '^(%w+)%.(%w+)$')
    op = modules[module][field]
    named[name] = op
  end
  if op.want then op.want(unpack(ARGV, at + 1, at + op.width)) end
  ops[#ops + 1] = op
  at = at + op.width + 1
end

if not meta.format then
  setMeta('format', FORMAT)
elseif meta.format ~= FORMAT then
  return redis.error_reply('FORMAT ' .. meta.format)
end

-- A full server lets a script write once it has deleted something. Only new
-- jobs are refused there, so that running work can renew and finish.
call('HDEL', META, '')

local last = SENDER ~= '' and meta[SENDER]
if last then
  local sequence, from = match(last, '^(%d+) %d+ ()')
  if sequence == SEQUENCE then
    call('HSET', META, SENDER, last) -- WAIT vouches only for what this call writes
    return sub(last, from)
  elseif tonumber(sequence) > tonumber(SEQUENCE) then
    return redis.error_reply('STALE the sender has given up on this batch')
  end
end

local function failure(err)
  return '\21' .. string.gsub(type(err) == 'table' and err.err or tostring(err), '%c', ' ')
end

local replies = {}
at = 5
for i = 1, #ops do
  local op = ops[i]
  local ok, reply = pcall(op.run, unpack(ARGV, at + 1, at + op.width))
  replies[i] = ok and (reply or '') or failure(reply)
  at = at + op.width + 1
  if stirred then
    ok, reply = pcall(turns.settle)
    if not ok then replies[i] = failure(reply) end
  end
end

local result = concat(replies, '\30')
if SENDER ~= '' then setMeta(SENDER, SEQUENCE .. ' ' .. after(0) .. ' ' .. result) end
if counter then setMeta('counter', format('%d', counter)) end
-- Last come the buffers made first, which the later ones may write to.
for i = #flushes, 1, -1 do flushes[i]() end
return result
