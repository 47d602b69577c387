-- A claim counts as a start against a job's rates, before the worker knows whether
-- the job can run. holders.lua keeps the starts, the latest first, in entries
-- '@<first ms>' that have the token of their latest start.

-- entry returns the entry that has the start with a token: the oldest that can.
local function entry(row, token)
  local found
  for time, latest in gmatch(row, '\n@(%d+) %S+ (%d+)') do
    if time * 1000 <= token and token <= tonumber(latest) then found = '@' .. time end
  end
  return found
end

-- refund takes back the starts of a request that was granted with a token, and did not run.
function rates.refund(request, token)
  for i = 1, #request, 2 do
    local key = request[i + 1]
    local row = sub(request[i], 1, 1) == 'r' and locks[key]
    local id = row and entry(row, tonumber(token))
    if id then
      local from, to, _, _, _, used = entries.locate(row, id, find(row, '\n' .. id .. ' ', 1, true))
      used = tonumber(used)
      if used == 1 then
        entries.splice(key, row, from, to, '')
      else
        holders.amend(id, key, nil, format('%d', used - 1))
      end
      turns.stir(key)
    end
  end
end
