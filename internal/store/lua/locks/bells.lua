-- Wake-ups, sent when the script ends. They are hints: every listener also polls.

local told, rung, reminded, lastLane, lastQueue = {}, {}, false, nil, nil

-- tell sends '<subject>[ <text>]' to the node that made a hold, '<node>.<number>'.
function bells.tell(hold, message)
  local node = match(hold, '^(.*)%.')
  told[node] = told[node] or {}
  table.insert(told[node], message)
end

-- ring wakes the idle workers of a lane's queue, unless hush(queue, reason) follows.
function bells.ring(lane, reason)
  if lane ~= lastLane then lastLane, lastQueue = lane, match(lane, '^[^/]+') end
  local queue = lastQueue
  rung[queue] = rung[queue] or {}
  rung[queue][reason] = true
end

-- hush notes that a worker has taken all that it could from a queue, and is idle.
function bells.hush(queue, served)
  for reason in pairs(rung[queue] or {}) do
    if reason == '' or served[reason] then rung[queue][reason] = nil end
  end
  if not meta['idle ' .. queue] then setMeta('idle ' .. queue, '1') end
end

-- remind has workers tend the partition at a time. They do so every second anyway.
function bells.remind(time)
  if time < now + 1000 and time < (tonumber(meta.due or '') or 0) then
    setMeta('due', format('%d', time))
    reminded = true
  end
end

flushes[#flushes + 1] = function()
  if not (reminded or next(told) or next(rung)) then return end
  for node, messages in pairs(told) do redis.pcall('PUBLISH', ARGV[2] .. node, concat(messages, '\n')) end
  local work = {reminded and META or nil}
  for queue, reasons in pairs(rung) do
    if next(reasons) and meta['idle ' .. queue] then
      setMeta('idle ' .. queue, false)
      work[#work + 1] = META .. ' ' .. queue
    end
  end
  if work[1] then redis.pcall('PUBLISH', ARGV[2] .. 'work', concat(work, '\n')) end
  told, rung, reminded = {}, {}, false
end
