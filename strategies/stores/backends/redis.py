"""A plain Redis: a hash for each row, and one sorted set as the index of ids and terms."""

from collections.abc import Sequence
from typing import Any

import msgpack
from redis import Redis as Client
from redis import RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from memtrial.strategies.stores.rows import PAGE, TIMEOUT_SECONDS, Removal, Row, Swap, scan

# Arguments and results travel as one MessagePack string: the client is slow with many small ones.
_PRELUDE = """
local index, given, out = KEYS[1], cmsgpack.unpack(ARGV[1]), {}
local function read(id)
    local row = redis.call('HMGET', index .. ':' .. id, 'revision', 'data', 'terms', 'accessed', 'expires')
    if row[1] then out[#out + 1] = {id, row[1], row[2] or '', row[3], row[4], row[5]} end
end
local function revision(id) return redis.call('HGET', index .. ':' .. id, 'revision') or '' end
local function forget(id)
    for term in string.gmatch(redis.call('HGET', index .. ':' .. id, 'terms') or '', '%S+') do
        redis.call('ZREM', index, term .. ' ' .. id)
    end
    redis.call('ZREM', index, ' ' .. id)
    redis.call('DEL', index .. ':' .. id)
end
"""
_SCRIPTS = {
    "get": "for _, id in ipairs(given) do read(id) end",
    "page": """
        local from, to = '(' .. given[1] .. ' ' .. given[2], '(' .. given[1] .. ' ' .. given[3]
        for _, entry in ipairs(redis.call('ZRANGEBYLEX', index, from, to, 'LIMIT', 0, given[4])) do
            read(string.sub(entry, #given[1] + 2))
        end""",
    "swap": """
        for n, row in ipairs(given) do
            out[n] = revision(row[2]) == row[1]
            if out[n] then
                if row[1] ~= '' then forget(row[2]) end
                redis.call('HSET', index .. ':' .. row[2], 'revision', row[3], 'data', row[4], 'terms', row[5],
                    'accessed', row[6], 'expires', row[7])
                redis.call('ZADD', index, 0, ' ' .. row[2])
                for term in string.gmatch(row[5], '%S+') do redis.call('ZADD', index, 0, term .. ' ' .. row[2]) end
            end
        end""",
    "remove": """
        for _, row in ipairs(given) do
            if row[2] == '' or revision(row[1]) == row[2] then forget(row[1]) end
        end""",
}


class Redis:
    errors: tuple[type[Exception], ...] = (RedisError,)

    def __init__(self, url: str, name: str) -> None:
        self._name = name
        # No retries: a write whose reply was lost could be applied twice.
        self._client = Client.from_url(
            url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, retry=Retry(NoBackoff(), 0)
        )
        self._scripts = {
            verb: self._client.register_script(f"{_PRELUDE}{body}\nreturn cmsgpack.pack(out)")
            for verb, body in _SCRIPTS.items()
        }

    def get(self, ids: Sequence[str]) -> list[Row | None]:
        found = {row.id: row for row in map(_row, self._run("get", ids))}
        return [found.get(row_id) for row_id in ids]

    def page(self, after: str, before: str, term: str | None) -> list[Row]:
        return list(map(_row, self._run("page", [term or "", after, before, PAGE])))

    def swap(self, swaps: Sequence[Swap]) -> list[bool]:
        rows = [
            (old or "", *row[:3], " ".join(row.terms), repr(row.accessed), repr(row.expires or 0)) for old, row in swaps
        ]
        return list(self._run("swap", rows))

    def remove(self, removals: Sequence[Removal]) -> None:
        self._run("remove", [(row_id, revision or "") for row_id, revision in removals])

    def drop(self) -> None:
        ids = [row.id for row in scan(self, "")]
        for start in range(0, len(ids), PAGE):
            self.remove([(row_id, None) for row_id in ids[start : start + PAGE]])

    def close(self) -> None:
        self._client.close()

    def _run(self, verb: str, given: object) -> Any:
        packed = self._scripts[verb]([self._name], [msgpack.packb(given, use_bin_type=False)])
        return msgpack.unpackb(packed, raw=True)


def _row(held: list[bytes]) -> Row:
    row_id, revision, data, terms, accessed, expires = held
    times = float(accessed), float(expires) or None
    return Row(row_id.decode(), revision.decode(), data, tuple(terms.decode().split()), *times)
