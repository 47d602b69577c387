-- Where Redis has functions, each partition's modules are set up once and kept,
-- which saves most of a small call's time. They hold no data between calls.

local MOST = 256
local kept, count = {}, 0

redis.register_function(NAME, function(keys, args)
  local run = kept[keys[1]]
  if not run then
    if count == MOST then kept, count = {}, 0 end
    run, count = setup(keys), count + 1
  end
  kept[keys[1]] = false -- so that a call which fails leaves nothing half done
  local result = run(args, false)
  kept[keys[1]] = run
  return result
end)
