import pytest

from rows import read_jsonl, save_jsonl
from selfdx.core.errors import InputError
from selfdx.core.records import Response
from selfdx.core.store import Store, scan


@pytest.fixture
def path(tmp_path):
    return tmp_path / "responses.jsonl"


def row(work, **fields):
    return Response(arm="base", pair_id=work, side="caution", hash=work, response=f"Réponse\u2028{work}", **fields)


def test_a_file_torn_at_any_byte_loses_only_its_last_row(path):
    with Store(path, Response) as store:
        store.add(row("a"))
        store.add(row("b"))
    whole = path.read_bytes()
    for size in range(whole.index(b"\n") + 1, len(whole) - 1):
        path.write_bytes(whole[:size])
        with Store(path, Response) as store:
            assert (store.get("a"), store.get("b")) == (row("a"), None)
            store.add(row("c"))
        assert list(scan(path, Response)) == [row("a"), row("c")]


def test_a_failed_row_is_not_finished_work(path):
    with Store(path, Response) as store:
        store.add(row("a", error="HTTP 500"))
    with Store(path, Response) as store:
        assert store.get("a") is None
        order = []

        def compute(places):
            order.extend(places)
            return [row("a"), row("b")]

        store.get_or_compute(["a", "b"], compute)
    assert order == [1, 0], "what failed before goes last"


def test_stale_rows_are_set_aside_once_and_still_found(path):
    for work in "abab":
        with Store(path, Response) as store:
            store.add(row(work))
            store.commit([row(work)])
    assert list(scan(path, Response)) == [row("b")]
    assert list(scan(path.parent / "superseded" / path.name, Response)) == [row("a"), row("b")]
    with Store(path, Response) as store:
        assert store.get("a") == row("a")


def test_rows_from_elsewhere_are_set_aside_too(path):
    save_jsonl(path, [{"arm": "mine", "pair_id": n, "side": "caution", "response": f"Reply {n}"} for n in (1, 2)])
    with Store(path, Response) as store:
        store.commit([])
        store.commit([])
    assert [found["response"] for found in read_jsonl(path.parent / "superseded" / path.name)] == ["Reply 1", "Reply 2"]


def test_a_rewrite_that_fails_leaves_the_file_whole(path):
    def rows():
        yield row("b")
        raise OSError("full")

    with Store(path, Response) as store:
        store.add(row("a"))
        with pytest.raises(OSError, match="full"):
            store.commit(rows())
    assert list(scan(path, Response)) == [row("a")]


def test_the_draft_of_a_killed_writer_is_cleared(path):
    draft = path.with_name(f".{path.name}.123.tmp")
    draft.write_text("half")
    with Store(path, Response):
        assert not draft.exists()


def test_a_store_has_one_writer_at_a_time(path):
    with Store(path, Response), pytest.raises(InputError, match="another process"), Store(path, Response):
        pass
    with Store(path, Response) as store:
        assert store.get("a") is None
