-- Sorted sets whose writes are buffered until the next read or the script's end.

-- sorted.open returns the set at key, with:
--   add(member, score)    no score for a set that is ordered by its members
--   remove(member)
--   range(from, to, n)    members, by ZRANGEBYLEX bounds
--   under(prefix, n)      members that start with prefix and a space
--   due(n)                members whose score is not after now, and their scores
--   soonest()             the lowest score, or math.huge
function sorted.open(key)
  local set, pending = {}, nil

  local function flush()
    if not pending then return end
    local added, a, removed, r = {false, false}, 0, {false}, 0
    for member, score in next, pending do
      if score then
        added[a + 1], added[a + 2], a = score, member, a + 2
      else
        removed[r + 1], r = member, r + 1
      end
    end
    pending = nil
    if a > BULK then
      added[a + 1], added[a + 2], a = added[1], added[2], a + 2
      added[1], added[2], removed[r + 1], r = '0', LONG, LONG, r + 1
    end
    variadic('ZADD', key, added, a)
    variadic('ZREM', key, removed, r)
  end
  flushes[#flushes + 1] = flush

  function set.add(member, score)
    pending = pending or {}
    pending[member] = score or '0'
  end

  function set.remove(member)
    pending = pending or {}
    pending[member] = false
  end

  function set.range(from, to, n)
    flush()
    return call('ZRANGEBYLEX', key, from, to, 'LIMIT', '0', n)
  end

  function set.under(prefix, n)
    return set.range('[' .. prefix .. ' ', '(' .. prefix .. '!', n)
  end

  function set.due(n)
    flush()
    local found, members, scores = call('ZRANGEBYSCORE', key, '-inf', after(0), 'WITHSCORES', 'LIMIT', '0', n), {}, {}
    for i = 1, #found / 2 do members[i], scores[i] = found[2 * i - 1], tonumber(found[2 * i]) end
    return members, scores
  end

  function set.soonest()
    flush()
    return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2] or '') or math.huge
  end

  return set
end
