-- The keys that a run holds from start to end: the hold with which its job was claimed,
-- kept for the run's timeout and as long again for undoing. '<key> keys' has
--   <until> <at least until> <request here>\t<the request elsewhere, as JSON>
-- A job of the workflow keeps and frees the keys in other partitions. The run's gate
-- is 'shut' while it waits for that job, or stands in line to get its keys again.

local rows, set = runs.rows, runs.set

local function terms(run) return match(rows[run.key .. ' keys'], '^(%d+) (%d+) ([^\t]*)\t(.*)') end

local function keepAway(run, away, keep, parent)
  runs.enqueue(run, graphs.node(run, '0').job, parent, '', format('\t["keep","%s",%d,', run.hold, keep) .. away .. ']')
end

-- pass returns a request that the run's own keys do not hinder.
function reservations.pass(run, request)
  if run.hold == '-' then return request end
  return '^' .. run.hold .. ((request == '' or request == ' +') and '' or ' ') .. request
end

-- stands tells whether a run has all the keys that it needs.
function reservations.stands(run)
  if run.hold == '-' then return true end
  local deadline, _, text = terms(run)
  local request = parse(text)
  for i = 2, #request, 2 do
    if not entries.home(request[i], '\n' .. run.hold .. ' ') then return false end
  end
  return tonumber(deadline) > now
end

function reservations.release(run)
  if run.hold == '-' then return end
  local _, least, request, away = terms(run)
  local keep = math.max(least - now, 0)
  holders.release(run.hold, parse(request), format('%d', keep))
  if away ~= '' then keepAway(run, away, keep, '-') end
  run.hold = '-'
end

-- regain has a run that has no job under way wait in line for its keys.
function reservations.regain(run)
  local job = jobs.load(run.id)
  reservations.release(run)
  run.gate = 'shut'
  jobs.leases.remove(job.id)
  jobs.queue(job)
end

-- take keeps some keys of the hold that was granted for a request, and frees the others.
function reservations.take(run, hold, request, keys, away, keep, least)
  reservations.release(run)
  run.gate = '-'
  local granted, own = parse(request), ' ' .. keys .. ' '
  for i = 1, #granted, 2 do
    if not find(own, ':' .. granted[i + 1] .. ' ', 1, true) then holders.release(hold, {granted[i], granted[i + 1]}, '0') end
  end
  if keys == '' and away == '' then return end
  run.hold = hold
  set(run.key .. ' keys', format('%d %d ', now + keep, now + least) .. keys .. '\t' .. away)
  if keys ~= '' and not holders.release(hold, parse(keys), format('%d', keep)) then return reservations.regain(run) end
  if away ~= '' then
    run.gate = 'shut'
    keepAway(run, away, keep, 'reservations:' .. run.id)
  end
end

function reservations.ended(job, id, report)
  local run = runs.load(id)
  if job.state ~= 'succeeded' or not find(report, '\ttrue', 1, true) then return reservations.regain(run) end
  run.gate = '-'
  drive.work(run)
end

reservations.retried = steps.retried
