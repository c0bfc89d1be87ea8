"""`BaseStore`'s convenience methods, without its ban on dots in labels and its silent cut to ten results."""

import asyncio
import sys
from collections.abc import Iterable, Mapping
from typing import Any, Literal, cast

from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    NotProvided,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
)

from memtrial.strategies.stores.sealing import Namespace

_BEST = 10


class Interface(BaseStore):
    supports_ttl = True

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        return cast(Item | None, self.batch([GetOp(namespace, str(key), refresh_ttl is not False)])[0])

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = None,
    ) -> None:
        self.batch([PutOp(namespace, str(key), value, index, None if isinstance(ttl, NotProvided) else ttl)])

    def delete(self, namespace: Namespace, key: str) -> None:
        self.batch([PutOp(namespace, str(key), None)])

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int | None = None,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """Every match in order of namespace and key or, with a `query`, the ten nearest in meaning."""
        limit = (_BEST if query else sys.maxsize) if limit is None else limit
        search = SearchOp(namespace_prefix, filter, limit, offset, query, refresh_ttl is not False)
        return cast(list[SearchItem], self.batch([search])[0])

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = sys.maxsize,
        offset: int = 0,
    ) -> list[Namespace]:
        conditions = MatchCondition("prefix", prefix or ()), MatchCondition("suffix", suffix or ())
        return cast(list[Namespace], self.batch([ListNamespacesOp(conditions, max_depth, limit, offset)])[0])

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    async def aget(self, *arguments: Any, **options: Any) -> Item | None:
        return await asyncio.to_thread(self.get, *arguments, **options)

    async def aput(self, *arguments: Any, **options: Any) -> None:
        await asyncio.to_thread(self.put, *arguments, **options)

    async def adelete(self, *arguments: Any, **options: Any) -> None:
        await asyncio.to_thread(self.delete, *arguments, **options)

    async def asearch(self, *arguments: Any, **options: Any) -> list[SearchItem]:
        return await asyncio.to_thread(self.search, *arguments, **options)

    async def alist_namespaces(self, **options: Any) -> list[Namespace]:
        return await asyncio.to_thread(self.list_namespaces, **options)
