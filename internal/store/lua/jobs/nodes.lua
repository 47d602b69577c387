-- The workers that are running. NODES, in the first partition, has
-- '<last seen> <deadline> <what it said>' for each.

nodes.announce = {width = 3}
function nodes.announce.run(id, lease, text)
  call('HSET', NODES, id, after(0) .. ' ' .. after(lease) .. ' ' .. text)
  timers.set('nodes ' .. id, now + lease)
end

function nodes.ring(id) call('HDEL', NODES, id) end

nodes.leave = {width = 1}
function nodes.leave.run(id)
  timers.clear('nodes ' .. id)
  nodes.ring(id)
end
