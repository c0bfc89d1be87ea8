"""What holds on every backend, bare and with every wrapper stacked."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from agents import WordEmbeddings
from cryptography.fernet import Fernet
from langgraph.store.base import BaseStore, GetOp, PutOp, SearchOp

import memtrial
from memtrial import MemtrialError
from memtrial.strategies.stores.rows import scan

pytestmark = pytest.mark.slow

ANN = ("ann@example.com", "notes")
PEOPLE = {
    "a": {"likes": ["sushi", "tea"], "age": 9, "home": {"city": "Oslo"}, "note": "She was running late"},
    "b": {"likes": "sushi", "allergies": ["peanuts"], "age": 10.0, "vip": True, "note": "我住在上海"},
    "c": {"allergies": "peanuts", "age": "11", "vip": 1, "note": "100% sure"},
    "d": {"likes": None, "pets": [{"kind": "cat"}]},
}


@pytest.fixture(params=["bare", "stacked"])
def store(request, place, tmp_path):
    if request.param == "stacked":
        place["url"] = [place["url"], f"sqlite:///{tmp_path}/second.db", "memory://"]
        place |= {"cache": 4, "key": Fernet.generate_key(), "codec": "msgpack", "fields": ["likes", "allergies", "age"]}
    with memtrial.open_store(**place, embedder=WordEmbeddings()) as opened:
        yield opened


def keys(items):
    return "".join(item.key for item in items)


def test_put_get_and_delete(store):
    value = {"text": "a\0é😀", "n": [1, 2.5, None, True], "nested": {"$gt": 1, "a.b": {}}}
    store.put(ANN, "k", value)
    first = store.get(ANN, "k")
    assert isinstance(store, BaseStore)
    assert (first.namespace, first.key, first.value) == (ANN, "k", value)
    first.value["text"] = "changed by the caller"
    assert store.get(ANN, "k").value == value
    store.put(ANN, "k", {})
    second = store.get(ANN, "k")
    assert (second.value, second.created_at) == ({}, first.created_at)
    assert second.updated_at > first.updated_at
    store.delete(ANN, "k")
    assert (store.get(ANN, "k"), store.versions(ANN, "k"), store.search(ANN)) == (None, [], [])


def test_a_batch_takes_effect_in_order_sync_and_async(store):
    puts = [PutOp(ANN, "k", {"n": 1}), PutOp(ANN, "k", {"n": 2})]
    *_, got, _, gone = store.batch([*puts, GetOp(ANN, "k"), PutOp(ANN, "k", None), SearchOp(ANN)])
    assert (got.value, gone) == ({"n": 2}, [])

    async def use():
        await asyncio.gather(store.aput(ANN, "a", {"n": 1}), store.abatch([PutOp(ANN, "b", {"n": 2})]))
        await store.adelete(ANN, "a")
        return await store.aget(ANN, "a"), keys(await store.asearch(ANN)), await store.alist_namespaces()

    assert asyncio.run(use()) == (None, "b", [ANN])


def test_filters(store):
    store.batch(PutOp(ANN, key, value) for key, value in PEOPLE.items())
    for wanted, expected in [
        ({"$or": [{"likes": "sushi"}, {"allergies": "peanuts"}]}, "abc"),
        ({"$or": [{"likes": "tea"}, {"vip": True}]}, "ab"),
        ({"likes": "sushi", "allergies": "peanuts"}, "b"),
        ({"likes": ["sushi", "tea"]}, "a"),
        ({"likes": None}, "d"),
        ({"likes": {"$ne": "sushi"}}, "cd"),
        ({"likes": {"$exists": False}}, "c"),
        ({"likes": {"$in": []}}, ""),
        ({"age": {"$gt": 9}}, "b"),
        ({"age": {"$gte": 9, "$lt": 10}}, "a"),
        ({"age": {"$in": [10, "11"]}}, "bc"),
        ({"vip": 1}, "c"),
        ({"home": {"city": "Oslo"}}, "a"),
        ({"pets.kind": "cat"}, "d"),
        ({"$text": "LATE runs"}, "a"),
        ({"$text": {"$search": "上海"}}, "b"),
        ({"note": {"$text": "peanuts"}}, ""),
        ({"$text": "%"}, "c"),
        ({"$text": ".*"}, ""),
        ({"likes": "su%"}, ""),
    ]:
        assert keys(store.search(ANN, filter=wanted)) == expected, wanted
    store.put(ANN, "a", {"likes": "rice"})
    assert keys(store.search((), filter={"likes": {"$in": ["tea", "sushi"]}})) == "b"
    for refused in ({"age": {"$regex": "1"}}, {"$or": {}}, {"$gt": 1}, {"age": {"$gt": None}}, {"$where": "1"}):
        with pytest.raises(MemtrialError, match=r"\$"):
            store.search(("nobody",), filter=refused)


def test_a_search_is_never_cut_silently(store):
    store.batch(PutOp((f"u{n % 3}",), f"{n:04}", {"age": 1}, index=False) for n in range(1600))
    assert len(store.search((), filter={"age": 1})) == 1600
    assert [item.key for item in store.search(("u1",), limit=2, offset=500)] == ["1501", "1504"]


def test_a_hundred_users_each_get_their_own_top_three(store):
    notes = ["green tea", "green tea please", "I drink green tea", *(f"note{n} on parking" for n in range(7))]
    users = [(f"user{n}", "notes") for n in range(100)]
    store.batch(PutOp(user, str(n), {"text": text}) for user in users for n, text in enumerate(notes))
    for user in users:
        found = store.search(user[:1], query="green tea", limit=3)
        assert [(item.namespace, item.key) for item in found] == [(user, "0"), (user, "1"), (user, "2")]
    assert found[0].score == pytest.approx(1, abs=0.01)


def test_awkward_ids_stay_text_and_clearing_one_touches_no_other(store):
    names = [
        "a",
        "a.b",
        "a/b",
        "a%2Fb",
        "A",
        "a%",
        "a_",
        "*",
        "a*",
        "[a]",
        "$ne",
        "';--",
        '"',
        "\\",
        "a:",
        " ",
        "\0",
        "张",
    ]
    for name in names:
        store.batch(PutOp((name, thread), name, {"who": name}) for thread in ("t", "t2"))
    for name in names:
        assert [item.value["who"] for item in store.search((name,))] == [name] * 2
        assert len(store.search((), filter={"who": name})) == 2
    assert (store.clear(("a", "t")), store.clear(("*",))) == (1, 2)
    assert len(store.search(())) == 2 * len(names) - 3
    assert store.list_namespaces(prefix=("a",)) == [("a", "t2")]
    assert store.list_namespaces(suffix=("t",), max_depth=1) == sorted((n,) for n in names if n not in ("a", "*"))


def test_an_item_is_gone_the_moment_it_expires(store, monkeypatch):
    start = time.time()
    store.batch([PutOp(ANN, "a", {}, ttl=1), PutOp(ANN, "b", {}, ttl=1), PutOp(("x",), "c", {}, ttl=1)])
    monkeypatch.setattr(time, "time", lambda: start + 50)
    assert store.get(ANN, "a") and store.get(ANN, "b", refresh_ttl=False)
    monkeypatch.setattr(time, "time", lambda: start + 100)
    assert (keys(store.search(())), store.get(ANN, "b"), store.list_namespaces()) == ("a", None, [ANN])
    assert [(gone.key, gone.reason) for gone in store.cleanup()] == [("b", "expired"), ("c", "expired")]


def test_versions_and_rollback(store):
    for n in range(7):
        store.put(ANN, "city", {"age": n})
    versions = store.versions(ANN, "city")
    assert [version.value["age"] for version in versions] == [6, 5, 4, 3, 2]
    assert versions[0].time > versions[-1].time
    assert not store.search(ANN, filter={"age": 5})
    store.rollback(ANN, "city", 2)
    assert keys(store.search(ANN, filter={"age": 4})) == "city"
    with pytest.raises(MemtrialError, match="4 earlier versions"):
        store.rollback(ANN, "city", 5)


def test_concurrent_updates_lose_nothing(store):
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda _: store.update(ANN, "n", lambda old: {"n": (old or {"n": 0})["n"] + 1}), range(60)))
        list(pool.map(lambda n: store.put(ANN, "k", {"n": n}), range(5)))
    assert store.get(ANN, "n").value == {"n": 60}
    assert sorted(version.value["n"] for version in store.versions(ANN, "k")) == [0, 1, 2, 3, 4]


def test_an_update_does_not_revive_a_deleted_item(store):
    store.put(ANN, "k", {"secret": 1})

    def change(old):
        if old:
            store.delete(ANN, "k")
        return {"saw": old}

    store.update(ANN, "k", change)
    assert [version.value for version in store.versions(ANN, "k")] == [{"saw": None}]


def test_cleanup_by_access_size_and_judgement(store, monkeypatch):
    start = time.time()
    for day, key in enumerate("abcde"):
        monkeypatch.setattr(time, "time", lambda day=day: start + day * 86_400)
        store.put(ANN, key, {"text": f"item {key}"})
    monkeypatch.setattr(time, "time", lambda: start + 31.5 * 86_400)
    store.get(ANN, "a")
    size = store.health().bytes.total() / 5
    limits = {"max_bytes": 2.5 * size, "judge": lambda prompt: "Delete." if "item e" in prompt else "Do not delete"}
    assert store.cleanup(**limits) == [], "they are the application's own"
    limits["all_items"] = True
    planned = store.cleanup(dry_run=True, **limits)
    assert [(p.key, p.reason) for p in planned] == [("b", "idle"), ("c", "over the size"), ("e", "judged worthless")]
    assert store.cleanup(**limits) == planned
    assert keys(store.search(ANN)) == "ad"


def test_damage_is_set_aside_and_healthy_records_stay(store):
    store.batch(PutOp(ANN, key, value) for key, value in PEOPLE.items())
    backend, sealer = store._records.backend, store._records.sealer
    a, b, c = backend.get([sealer.id(ANN, key) for key in "abc"])
    backend.swap([(a.revision, a._replace(data=a.data[:-1] + b"!")), (b.revision, b._replace(data=c.data))])
    assert (len(store.health().damaged), store.cleanup()) == (2, [])
    assert (store.get(ANN, "a"), keys(store.search(ANN))) == (None, "cd")
    assert {row.data for row in scan(backend, "aside/")} == {a.data[:-1] + b"!", c.data}
    assert (store.clear(ANN), store.health().set_aside) == (4, 0)


def test_what_cannot_be_stored_is_refused_and_loses_nothing(store):
    store.put(ANN, "k", {"n": 1})
    for value in ({"n": float("nan")}, {"n": object()}, {"n": "x" * 1_000_001}, {"n": "\ud800"}, "text"):
        with pytest.raises(MemtrialError, match="JSON object"):
            store.put(ANN, "k", value)
    for namespace in ((), ("",), "ann", (1,)):
        with pytest.raises(MemtrialError, match="namespace"):
            store.put(namespace, "k", {})
    assert store.get(ANN, "k").value == {"n": 1}
