-- A job's record, and the moves between its states. The record is a header:
--   <state> <ticket> <since> <hold> <flag> <failures> <crashes> <expiry> <spec>
--   spec: <lane> <rank> <parent> <unique> <request>
-- JOBS has '<first header>\t<body>' and is written once; STATES has the header
-- once it has changed. A long body is in BLOBS instead. Lua never reads a body.
--
-- since:  when it is due (delayed), was parked (parked, running) or ended
-- flag:   running: c (cancel asked), s (stuck), w<n> (woken by partition n), r (a run: see runs.lua)
--         waiting: z (keeps its place while it backs off), z<n> (waits for partition n)
-- expiry: until it has run, when it ends as e (expired) or s (skipped) + the time
-- parent: '<module>:<text>'; module.ended(job, text, report) is called at its end

local envelopes, setEnvelope, wantEnvelope = hash(JOBS)
local states, setState, wantState = hash(STATES)
local HEADER = '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (' .. string.rep('[^ ]+ ', 8) .. ')([^\t]*)'
local move = counts.move

jobs.states, jobs.envelopes, jobs.setEnvelope, jobs.wantEnvelope, jobs.wantState =
  states, envelopes, setEnvelope, wantEnvelope, wantState
jobs.delays, jobs.leases = sorted.open(DELAYS), sorted.open(LEASES)
jobs.ENDED = {succeeded = 'done', rejected = 'done', cancelled = 'done', skipped = 'done', expired = 'done', dead = 'dead'}

function jobs.isRun(lane) return sub(lane, 1, 10) == 'workflows/' end

function jobs.want(id)
  wantEnvelope(id)
  wantState(id)
end

-- Most jobs are alike from their flag to their unique field, and share a table of those.
local alike = {}
fresh(function()
  if next(alike) then alike = {} end
end)

local function common(text)
  local flag, failures, crashes, expiry, fixed, lane, rank, parent, unique =
    match(text, '^(%S+) (%d+) (%d+) (%S+) ((%S+) (%d+) (%S+) (%S+) )')
  alike[text] = {__index = {
    flag = flag, failures = failures, crashes = crashes, expiry = expiry,
    fixed = fixed, lane = lane, rank = rank, parent = parent, unique = unique,
  }}
  return alike[text]
end

-- load returns a job, or nil. Changes to it count once it is saved. A job that
-- is known to be new has no state to look up.
function jobs.load(id, new)
  local header = not new and states[id] or envelopes[id]
  if not header then return end
  local state, ticket, since, hold, rest, request = match(header, HEADER)
  local job = {id = id, state = state, ticket = ticket, since = since, hold = hold, request = request, new = new}
  return setmetatable(job, alike[rest] or common(rest))
end

-- save writes a job in a state.
function jobs.save(job, state)
  if state ~= job.state then move(job.lane, job.state, state) end
  job.state = state
  setState(job.id, state .. ' ' .. job.ticket .. ' ' .. job.since .. ' ' .. job.hold .. ' ' .. job.flag .. ' '
    .. job.failures .. ' ' .. job.crashes .. ' ' .. job.expiry .. ' ' .. job.fixed .. job.request)
end

-- erase deletes what is stored under an ID, which nothing may refer to any more.
function jobs.erase(id)
  setEnvelope(id, false)
  setState(id, false)
  reports.set(id, false)
end

local lastLane, lastRank, lastShelf
function jobs.ready(lane, rank)
  if lane ~= lastLane or rank ~= lastRank then
    lastLane, lastRank, lastShelf = lane, rank, 'ready/' .. match(lane, '^[^/]+') .. '/' .. rank
  end
  return lastShelf
end

-- queue puts a job behind those that became due before it did.
function jobs.queue(job, due)
  job.ticket, job.since, job.hold, job.flag = shelves.put(jobs.ready(job.lane, job.rank), '', job.id, due), '-', '-', '-'
  jobs.save(job, 'queued')
  bells.ring(job.lane, '')
end

function jobs.delay(job, due)
  job.since, job.hold = format('%d', due), '-'
  jobs.delays.add(job.id, job.since)
  jobs.save(job, 'delayed')
  bells.remind(due)
end

-- unplace takes a job out of wherever its state has it.
function jobs.unplace(job)
  if job.state == 'running' then
    jobs.leases.remove(job.id)
  elseif job.state == 'queued' then
    shelves.remove(jobs.ready(job.lane, job.rank), job.ticket, job.id)
  elseif jobs.ENDED[job.state] then
    shelves.remove(jobs.ENDED[job.state], job.ticket, job.id)
  else
    if job.state == 'delayed' or job.flag ~= '-' then jobs.delays.remove(job.id) end
    if job.state == 'parked' or job.flag ~= '-' then lines.leave(lines.waiter(job.id)) end
  end
end

local function tellParent(job, report)
  local module, text = match(job.parent, '^(%w+):(.*)')
  modules[module].ended(job, text, report)
end

-- While untold is a list, parents are not told of their jobs' ends. A claim
-- needs that, since a parent may cancel the jobs that the claim has loaded.
fresh(function() jobs.untold = false end)
function jobs.tellParents()
  local untold = jobs.untold
  jobs.untold = false
  for _, ended in ipairs(untold) do tellParent(ended[1], ended[2]) end
end

-- finish ends a job that is placed nowhere.
function jobs.finish(job, state, report)
  report = report or state
  if job.expiry ~= '-' then parking.spare(job) end
  if job.unique ~= '-' then intake.free(job, state) end
  job.ticket = shelves.put(jobs.ENDED[state], state .. ' ' .. job.lane, job.id, now)
  job.since, job.hold = after(0), '-'
  if job.flag ~= '-' then job.flag = '-' end
  jobs.save(job, state)
  reports.add(job.id, report)
  reports.announce(job.id, report)
  if job.parent == '-' then return end
  if jobs.untold then table.insert(jobs.untold, {job, report}) else tellParent(job, report) end
end
