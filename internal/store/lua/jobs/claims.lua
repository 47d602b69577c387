-- Hands jobs to a worker, each together with its keys. A job whose keys are busy
-- is parked, and the next is tried.

local obstacle, grant, load, save = rules.obstacle, holders.grant, jobs.load, jobs.save
local envelopes, states = jobs.envelopes, jobs.states

-- The claim under way: its node, the slots left, the terms by lane (false for a
-- kind that the worker does not know), the batches that have room, and the reply.
local node, slots, served, open, out

-- A worker that parks a kind it does not know offers it at once, under this label:
-- only a worker that knows the kind can tell how long it may wait.
local UNSEEN = 'unseen'

-- A job shares no batch if it has crashed or has keys elsewhere (+). Nor does one with a
-- parent, but for a workflow's step that asks for keys and is not nested (^) in its run's.
local function solo(job)
  return job.crashes ~= '0' or sub(job.request, -2) == ' +'
    or job.parent ~= '-' and not (sub(job.parent, 1, 6) == 'steps:' and find(job.request, '^[^^]'))
end

local function start(job, request, term, batch)
  local hold, token
  if batch then
    hold, token = batch.hold, batch.token
  else
    token, slots = stamp(), slots - 1
    hold = node .. token
    if term.batch > 1 and not solo(job) then
      batch = {hold = hold, token = token, room = term.batch, keys = {}, at = 1}
      open[job.lane] = batch
    end
  end
  if request[1] then grant(hold, request, token, term.held, term.label .. job.id) end
  if job.unique ~= '-' then intake.free(job, 'running') end
  jobs.leases.add(job.id, term.lease)
  local n = #attached
  attached[n + 1] = envelopes[job.id]
  out[n - out.from + 2] = job.id .. ' ' .. token .. ' ' .. (not job.new and states[job.id] or '')
  job.hold = hold
  save(job, 'running')
  if not batch then return end
  batch.room = batch.room - 1
  if batch.room == 0 then open[job.lane] = nil end
  for i = 2, #request, 2 do batch.keys[#batch.keys + 1] = request[i] end
end

-- try starts, parks or ends a job, and returns false if it needs a slot and there is none.
local function try(job, waiter)
  local lane, request = job.lane, parse(job.request)
  local term, batch = served[lane], open[lane] and not solo(job) and open[lane]
  if slots == 0 and not batch then return false end
  budget = budget - (waiter and 2 or 1)
  if job.expiry ~= '-' and sub(job.expiry, 1, 1) == 'e' and tonumber(sub(job.expiry, 2)) <= now and not parking.exempt(job) then
    if waiter then lines.leave(waiter) end
    jobs.finish(job, 'expired')
  elseif not term then
    waiter = parking.park(job, '-')
    waiter.label = UNSEEN
    offers.make(waiter)
  else
    local key, till
    if request[1] then key, till = obstacle(request, job.ticket, lane, batch and batch.hold) end
    if not key then
      if waiter then lines.leave(waiter) end
      start(job, request, term, batch)
    elseif waiter and waiter.label ~= UNSEEN then
      offers.miss(waiter, key, till)
    else
      if waiter then lines.leave(waiter) end
      budget = budget - 1
      if parking.park(job, term.wait, true) then turns.alarm(key, till) end
    end
  end
  return true
end

-- grow adds to a lane's batch the parked jobs that its members were ahead of.
local function grow(lane)
  local batch = open[lane]
  while batch and batch.room > 0 and batch.keys[batch.at] and budget > 0 do
    local key = batch.keys[batch.at]
    batch.at = batch.at + 1
    for line in gmatch(locks[key] or '', '\n%+(%S+)') do
      local head = sub(line, 3) == lane and batch.room > 0 and lines.head(key, line)
      local job = head and head.role == 'job' and load(head.id)
      if job and not solo(job) then try(job, head) end
    end
  end
end

local function hungry() return (slots > 0 or next(open)) and budget > 0 end

-- takeOffers tries the parked jobs whose turn has come, down to a rank.
local function takeOffers(queue, rank)
  repeat
    local made, tried, most = offers.made, false, math.max(slots, 16)
    local ids = offers.oldest(queue, served, rank, most, jobs.want)
    for _, id in ipairs(ids) do
      local waiter = lines.waiter(id)
      if waiter and budget > 0 and try(load(id), waiter) then
        tried = true
        grow(waiter.lane)
      end
    end
    if stirred then turns.settle() end
  until not (hungry() and (tried and #ids >= most or offers.made > made))
end

-- takeQueued tries up to most jobs from the front of a shelf, and tells whether it got through them.
local function takeQueued(bundles, most)
  local loaded, count, n = {}, 0, 0
  for _, bundle in ipairs(bundles) do
    local want = bundle.tag == 'new' and jobs.wantEnvelope or jobs.want
    for i = 1, min(#bundle, most - count) do want(bundle[i]) end
    count = count + #bundle
  end
  count = 0
  for _, bundle in ipairs(bundles) do
    for i = 1, min(#bundle, most - count) do
      count = count + 1
      loaded[count] = load(bundle[i], bundle.tag == 'new')
      parse(loaded[count].request)
    end
  end
  while n < count and budget > 0 and try(loaded[n + 1]) do n = n + 1 end
  local all = n == count
  for _, bundle in ipairs(bundles) do
    shelves.shorten(bundle, min(n, #bundle))
    n = math.max(n - #bundle, 0)
  end
  return all
end

-- claim replies '<1 if there may be more, or 0> <now> <first attachment>', then for
-- each job '\31<job> <token> <its header in STATES until now>', with its record in
-- JOBS attached. The hold is '<node>.<token>', and the jobs of a batch have one.
--   kinds: for each, '\n<kind> <lease> <lease of its keys> <wait> <batch size>'
claims.claim = {width = 4}
function claims.claim.want(queue)
  wantMeta('paused ' .. queue)
  wantMeta('idle ' .. queue)
end
function claims.claim.run(queue, count, worker, kinds)
  node, slots, open, out = worker .. '.', tonumber(count), {}, {'', from = #attached}
  served = setmetatable({}, {__index = function(terms, lane)
    local kind = sub(lane, 1, #queue + 1) == queue .. '/' and sub(lane, #queue + 2)
    local from = kind and find(kinds, '\n' .. kind .. ' ', 1, true)
    if from then
      local lease, held, wait, batch = match(kinds, '^(%d+) (%d+) (%S+) (%d+)', from + #kind + 2)
      terms[lane] = {lease = after(lease), held = after(held), wait = wait, batch = tonumber(batch), label = kind .. '/'}
      bells.remind(now + lease)
    else
      terms[lane] = false
    end
    return terms[lane]
  end})
  rules.served, jobs.untold = served, {}
  local wanted, paused = slots, meta['paused ' .. queue]
  while not paused and hungry() do
    local bundles = shelves.peek('[ready/' .. queue .. '/', '(ready/' .. queue .. '0', wanted)
    takeOffers(queue, bundles[1] and match(bundles[1].shelf, '%d+$') or '999')
    -- The embedded engine's Lua leaves a local unchanged when it is assigned an 'and' that stops early.
    if not (bundles[1] and hungry() and takeQueued(bundles, wanted)) then break end
    wanted = min(math.max(2 * wanted, 16), math.max(budget, 1))
  end
  rules.served = {}
  local more = slots == 0 or budget <= 0
  if not more then bells.hush(queue, served) end
  jobs.tellParents()
  out[1] = (more and '1 ' or '0 ') .. format('%d %d', micros, out.from)
  local reply = concat(out, '\31')
  out = nil
  return reply
end
