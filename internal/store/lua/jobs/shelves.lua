-- Jobs in order, at little memory each. SHELVES has a member for each bundle of jobs
-- that one script put on a shelf:
--   <shelf> <stamp> <tag>\t<job> <job> ...
-- The shelves are ready/<queue>/<rank>, done and dead. A job's ticket is its
-- bundle's stamp and two more digits. The tag is '<state> <lane>' for jobs that
-- have ended, and 'new' for those that have no state but their first.

local BUNDLE = 64
local members, open, places = sorted.open(SHELVES), {}, {}

local function seal()
  if not next(open) then return end
  for _, byDue in pairs(open) do
    for _, bundle in pairs(byDue) do members.add(bundle.head .. concat(bundle, ' ')) end
  end
  open = {}
end
flushes[#flushes + 1] = seal

-- put adds a job at the end of a shelf, or at the time due, and returns its ticket.
local lastShelf, lastTag, name
function shelves.put(shelf, tag, id, due)
  if shelf ~= lastShelf or tag ~= lastTag then lastShelf, lastTag, name = shelf, tag, shelf .. tag end
  local byDue = open[name]
  if not byDue then
    byDue = {}
    open[name] = byDue
  end
  local bundle = byDue[due or 0]
  if not bundle or bundle.size == BUNDLE then
    if bundle then members.add(bundle.head .. concat(bundle, ' ')) end
    local at = due and format('%013d000', due) .. stamp() or stamp()
    bundle = {size = 0, stamp = at, head = shelf .. ' ' .. at .. ' ' .. tag .. '\t'}
    byDue[due or 0] = bundle
  end
  local n = bundle.size + 1
  bundle[n], bundle.size = id, n
  places[n] = places[n] or format('%02d', n)
  return bundle.stamp .. places[n]
end

local function unbundle(member)
  local head, shelf, at, tag, from = match(member, '^((%S+) (%d+) ([^\t]*)\t)()')
  local bundle, n = {member = member, head = head, shelf = shelf, stamp = at, tag = tag}, 0
  for id in gmatch(sub(member, from), '[^ ]+') do
    n = n + 1
    bundle[n] = id
  end
  return bundle
end

-- peek returns the first bundles of the first shelf between two bounds, with at
-- least n jobs if there are that many.
function shelves.peek(from, to, n)
  seal()
  local bundles, page = {}, 2
  while true do
    local found = members.range(from, to, format('%d', page))
    for _, member in ipairs(found) do
      local bundle = unbundle(member)
      if bundles[1] and bundle.shelf ~= bundles[1].shelf then return bundles end
      bundles[#bundles + 1], n = bundle, n - #bundle
      if n <= 0 then return bundles end
    end
    if #found < page then return bundles end
    from, page = '(' .. found[page], math.ceil(n / #bundles[#bundles]) + 1
  end
end

-- shorten removes the first n jobs of a bundle.
function shelves.shorten(bundle, n)
  if n == 0 then return end
  members.remove(bundle.member)
  if n < #bundle then members.add(bundle.head .. concat(bundle, ' ', n + 1, #bundle)) end
end

function shelves.remove(shelf, ticket, id)
  seal()
  local bundle = unbundle(members.under(shelf .. ' ' .. sub(ticket, 1, -3), '1')[1])
  for i = #bundle, 1, -1 do
    if bundle[i] == id then table.insert(bundle, 1, table.remove(bundle, i)) break end
  end
  if bundle[1] == id then shelves.shorten(bundle, 1) end
end
