// Every script takes the same keys, and each that writes starts with the same three arguments: channel, lifetime, session.

export const KEY_NAMES = ['state', 'sessions', 'peers', 'locks'] as const;

const PRELUDE = `
local state, sessions, peers, locks = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local channel, lifetime, session = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

-- An empty server, or one that was restarted or promoted, may have forgotten locks that are still in use.
local run = string.match(redis.call('INFO', 'server'), 'run_id:(%x+)')
if redis.call('HGET', state, 'run') ~= run then
  redis.call('DEL', sessions, peers, locks)
  redis.call('HSET', state, 'run', run, 'opens', now + lifetime, 'version', 0)
end
local opens = tonumber(redis.call('HGET', state, 'opens'))

local function changed()
  redis.call('HINCRBY', state, 'version', 1)
  redis.pcall('PUBLISH', channel, '')
end

local function holderIn(lock)
  return lock and string.match(lock, '^%S+')
end

local function finish(ended)
  redis.call('ZREM', sessions, ended)
  redis.call('HDEL', peers, ended)
  local held = redis.call('HGETALL', locks)
  for i = 1, #held, 2 do
    if holderIn(held[i + 1]) == ended then redis.call('HDEL', locks, held[i]) end
  end
  changed()
end
`;

/** Further arguments: "join" or "renew", the peer as JSON, the roster version that the caller knows. */
export const RENEW = `${PRELUDE}
if ARGV[4] == 'renew' and not redis.call('ZSCORE', sessions, session) then return false end
redis.call('ZADD', sessions, now + lifetime, session)
if redis.call('HGET', peers, session) ~= ARGV[5] then
  redis.call('HSET', peers, session, ARGV[5])
  changed()
end
for _, expired in ipairs(redis.call('ZRANGEBYSCORE', sessions, '-inf', now)) do finish(expired) end

local version = table.concat(redis.call('HMGET', state, 'opens', 'version'), '.')
local opensIn = math.max(0, opens - now)
if version == ARGV[6] then return { opensIn, version } end
return { opensIn, version, redis.call('HGETALL', peers), redis.call('HGETALL', locks), run }
`;

/** Further arguments: addresses. Returns the epoch, then the addresses that were taken. */
export const ACQUIRE = `${PRELUDE}
if now < opens or not redis.call('ZSCORE', sessions, session) then return { '0' } end
-- Following the clock keeps epochs rising even after the counter has been lost.
local epoch = string.format('%.0f', math.max(now, (redis.call('HGET', state, 'epoch') or 0) + 1))
redis.call('HSET', state, 'epoch', epoch)
local taken = { epoch }
for i = 4, #ARGV do
  if (holderIn(redis.call('HGET', locks, ARGV[i])) or session) == session then
    redis.call('HSET', locks, ARGV[i], session .. ' ' .. epoch)
    taken[#taken + 1] = ARGV[i]
  end
end
if #taken > 1 then changed() end
return taken
`;

/** Further arguments: pairs of address and epoch. */
export const RELEASE = `${PRELUDE}
local freed = 0
for i = 4, #ARGV, 2 do
  if redis.call('HGET', locks, ARGV[i]) == session .. ' ' .. ARGV[i + 1] then
    freed = freed + redis.call('HDEL', locks, ARGV[i])
  end
end
if freed > 0 then changed() end
`;

export const LEAVE = `${PRELUDE}
finish(session)
`;

/** Returns the expired sessions, the peers and the locks. It only reads, so it has no prelude. */
export const SNAPSHOT = `
local time = redis.call('TIME')
local expired = redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', time[1] * 1000 + math.floor(time[2] / 1000))
return { expired, redis.call('HGETALL', KEYS[3]), redis.call('HGETALL', KEYS[4]) }
`;
