-- COUNTS has '<lane> <state>': the jobs in that state now, and '<lane> +<state>':
-- all that have ended in it. META's 'done' is the number on the done shelf.

local totals, setTotal, wantTotal = hash(COUNTS)
local changes = {}

-- move counts a job out of one state and into another. Either may be nil.
function counts.move(lane, from, to, n)
  local change = changes[lane]
  if not change then
    change = {out = {}, into = {}}
    changes[lane] = change
  end
  if from then change.out[from] = (change.out[from] or 0) + (n or 1) end
  if to then change.into[to] = (change.into[to] or 0) + (n or 1) end
end

flushes[#flushes + 1] = function()
  if not next(changes) then return end
  local sums, done = {}, 0
  local function add(field, n)
    if not sums[field] then wantTotal(field) end
    sums[field] = (sums[field] or 0) + n
  end
  for lane, change in pairs(changes) do
    for state, n in pairs(change.out) do
      add(lane .. ' ' .. state, -n)
      if jobs.ENDED[state] == 'done' then done = done - n end
    end
    for state, n in pairs(change.into) do
      add(lane .. ' ' .. state, n)
      if jobs.ENDED[state] then add(lane .. ' +' .. state, n) end
      if jobs.ENDED[state] == 'done' then done = done + n end
    end
  end
  changes = {}
  for field, n in pairs(sums) do
    if n ~= 0 then
      local total = (tonumber(totals[field]) or 0) + n
      setTotal(field, total > 0 and format('%d', total))
    end
  end
  if done ~= 0 then setMeta('done', format('%d', (tonumber(meta.done) or 0) + done)) end
end
