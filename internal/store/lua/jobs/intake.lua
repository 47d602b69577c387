-- New jobs. A job's unique field is '<scope>:<key>', with the scope s (until
-- started), f (until finished) or a number of milliseconds. UNIQUE has
-- '<job> <deadline or 0>' under the key, and under '= <job>' the answer to an
-- enqueue that is to be remembered.

local INLINE = 2048 -- a longer body stays out of claims
local taken, setTaken, wantTaken = hash(UNIQUE)
local envelopes, setEnvelope, wantEnvelope = jobs.envelopes, jobs.setEnvelope, jobs.wantEnvelope
local put, move = shelves.put, counts.move

-- take reserves a job's unique key, or returns the job that has it.
function intake.take(id, unique)
  local scope, key = match(unique, '^(%w+):(.*)')
  local owner, deadline = match(taken[key] or '', '^(%S+) (%d+)')
  if owner and (deadline == '0' or tonumber(deadline) > now) then return owner end
  setTaken(key, id .. ' ' .. (tonumber(scope) and after(scope) or '0'))
  if tonumber(scope) then timers.set('intake ' .. key, now + scope) end
end

-- free gives up a job's unique key if its scope ends with this state, or with 'deleted'.
function intake.free(job, state)
  local scope, key = match(job.unique, '^(%w+):(.*)')
  if state == 'running' and scope ~= 's' or tonumber(scope) and (state == 'succeeded' or state == 'rejected') then return end
  if match(taken[key] or '', '^%S+') ~= job.id then return end
  setTaken(key, false)
  if tonumber(scope) then timers.clear('intake ' .. key) end
end

function intake.ring(key)
  local deadline = tonumber(match(taken[key] or '0', '%d+$'))
  if deadline > 0 and deadline <= now then setTaken(key, false) end
end

-- add makes a job, due at a time or now, to start within some ms of that or
-- whenever. For a duplicate it makes none, and returns the first one's ID.
local lastSpec, lane, rank, unique -- jobs without keys mostly have the spec of the one before
function intake.add(id, spec, body, due, within)
  if envelopes[id] then return id end
  if spec ~= lastSpec then lastSpec, lane, rank, unique = spec, match(spec, '^([^ ]+) ([^ ]+) [^ ]+ ([^ ]+)') end
  local first = unique ~= '-' and intake.take(id, unique)
  if first then return first end
  if #body > INLINE then
    call('HSET', BLOBS, id, body)
    body = ''
  end
  local expiry = within and parking.limit(id, 'e', math.max(due or now, now) + within) or '-'
  if due and due > now then
    local at = format('%d', due)
    setEnvelope(id, 'delayed ' .. after(0) .. '000 ' .. at .. ' - - 0 0 ' .. expiry .. ' ' .. spec .. '\t' .. body)
    jobs.delays.add(id, at)
    move(lane, nil, 'delayed')
    bells.remind(due)
  else
    local ticket = put(jobs.ready(lane, rank), 'new', id)
    setEnvelope(id, 'queued ' .. ticket .. ' - - - 0 0 ' .. expiry .. ' ' .. spec .. '\t' .. body)
    move(lane, nil, 'queued')
    bells.ring(lane, '')
  end
end

-- full tells whether the server is out of memory. That shows only in a script's
-- first write, so an operation that needs to know asks in its want.
local full
fresh(function() full = nil end)
function intake.full()
  if full == nil then
    local reply = redis.pcall('HSETNX', META, 'format', ARGV[1])
    full = type(reply) == 'table' and find(reply.err or '', 'OOM', 1, true) ~= nil
  end
  return full
end

local function enqueue(id, spec, body, terms)
  if terms == '' then return intake.add(id, spec, body) end
  local at, delay, within, remember = match(terms, '^(%d+) (%d+) (%d+) (%d)')
  local answer = remember == '1' and taken['= ' .. id]
  if answer then return answer end
  answer = intake.add(id, spec, body, math.max(tonumber(at), now + delay), within ~= '0' and tonumber(within) or nil)
  if remember == '1' then setTaken('= ' .. id, answer or id) end
  return answer
end

-- enqueue replies '' for a new job, ' full', or the ID of the job that it duplicates.
--   terms: '' or '<due at or 0> <delay> <start within or 0> <remember: 0 or 1>'
intake.enqueue = {width = 4}
function intake.enqueue.want(id, spec, _, terms)
  intake.full()
  wantEnvelope(id)
  if terms ~= '' then
    wantTaken('= ' .. id)
    wantTaken(match(spec, '^%S+ %d+ %S+ %w*:?(%S+)'))
  end
end
function intake.enqueue.run(id, spec, body, terms)
  if full and not envelopes[id] then return ' full' end
  return enqueue(id, spec, body, terms)
end

-- follow enqueues if the attempts.finish before it was accepted, even on a full server.
intake.follow = {width = 4}
function intake.follow.run(id, spec, body, terms)
  return attempts.accepted and enqueue(id, spec, body, terms) or ''
end

-- remember has an ID stay known, even once its job is deleted.
function intake.remember(id) setTaken('= ' .. id, id) end

-- forget lets go of an ID that was to be remembered.
intake.forget = {width = 1}
function intake.forget.run(id) setTaken('= ' .. id, false) end

-- known replies '1' if a job exists or its ID is remembered.
intake.known = {width = 1}
function intake.known.want(id)
  wantEnvelope(id)
  wantTaken('= ' .. id)
end
function intake.known.run(id) return (envelopes[id] or taken['= ' .. id]) and '1' or '' end
