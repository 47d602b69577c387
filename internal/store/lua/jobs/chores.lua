-- What time brings about. There is no leader: every worker tends a partition
-- before it claims there, which costs nothing until META's 'due'.

local SPARED = 5000 -- however many jobs finish, each can be awaited for this long

local function each(set, most, act)
  local ids, times = set.due(most)
  for _, id in ipairs(ids) do jobs.want(id) end
  for i, id in ipairs(ids) do
    local job = jobs.load(id)
    if job then act(job, times[i]) else set.remove(id) end
  end
  return #ids == tonumber(most) and now or set.soonest()
end

local function promote(job, due)
  if job.flag ~= '-' then return parking.wake(job) end
  jobs.delays.remove(job.id)
  jobs.queue(job, due)
end

-- trim deletes the oldest finished jobs, and returns when there may be more.
local function trim(age, most)
  local kept, ids = tonumber(meta.done) or 0, {}
  local function old(bundle)
    local ended = tonumber(sub(bundle.stamp, 1, 13))
    return ended <= now - age or kept > most and ended <= now - SPARED
  end
  local first = kept > 0 and shelves.peek('[done ', '(done!', 1)[1]
  if not first or not old(first) then return math.huge end
  local again = now
  for _, bundle in ipairs(shelves.peek('[done ', '(done!', 400)) do
    if not old(bundle) or not reports.unpin(bundle) then
      again = math.huge
      break
    end
    local state, lane = match(bundle.tag, '^(%S+) (%S+)')
    if jobs.isRun(lane) then runs.erase(bundle) end
    counts.move(lane, state, nil, #bundle)
    shelves.shorten(bundle, #bundle)
    kept = kept - #bundle
    for _, id in ipairs(bundle) do
      jobs.erase(id)
      ids[#ids + 1] = id
    end
  end
  variadic('HDEL', BLOBS, ids, #ids)
  return again
end

-- tend replies '<ms until it is due again>', then '\31<note>' for each note
-- that the worker is to carry to another partition.
chores.tend = {width = 2, want = function() wantMeta('due') end}
function chores.tend.run(age, most)
  local due = tonumber(meta.due) or 0
  if due > now and due <= now + 1000 then return format('%d', due - now) end
  setMeta('due', '0')
  due = min(now + 1000, each(jobs.leases, '100', attempts.recover), each(jobs.delays, '200', promote))
  due = min(due, trim(tonumber(age), tonumber(most)), timers.run(), turns.ring())
  local notes = spans.notes()
  due = math.max(min(due, offers.notes.soonest(), jobs.delays.soonest()), now)
  setMeta('due', format('%d', due))
  budget = math.max(budget, 200) -- for the claims that follow
  return format('%d', due - now) .. notes
end
