-- TIMERS has '<module> <text>' by time. When it is due, module.ring(text) is called.

local set = sorted.open(TIMERS)

timers.clear = set.remove

function timers.set(name, time)
  set.add(name, format('%d', time))
  bells.remind(time)
end

-- run rings the timers that are due, and returns the time of the next.
function timers.run()
  for _, name in ipairs((set.due(100))) do
    if budget <= 0 then break end
    budget = budget - 3
    set.remove(name)
    local module, text = match(name, '^(%w+) (.*)')
    modules[module].ring(text)
  end
  return set.soonest()
end
