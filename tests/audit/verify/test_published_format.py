"""What docs/audit.md tells an auditor is enough, on both databases."""

import struct
from hashlib import sha256

import msgspec
import pyarrow.parquet as pq
import pytest

from tests.support.system import ROOT
from tests.support.trail import copy_of, without_triggers
from tests.test_docs import examples


def published(name):
    (code,) = (b["code"] for b in examples(ROOT / "docs/audit.md") if name in b["code"])
    assert "app" not in code.replace(".", " ").split()
    exec(code, names := {})
    return names[name.split()[-1]]


def test_the_independent_verifier_tells_whole_from_damaged(trail):
    check, kept = published("def check"), trail.checkpoint.model_dump()
    check(trail.database.url, kept, trail.folder)
    for damage, named in [
        ("UPDATE requests SET items = 3", "requests"),
        ("UPDATE redactions SET before = after", "erasure|changed"),
        ("DELETE FROM reviews", "deleted"),
        ("UPDATE example_chunks SET examples = 1", "examples"),
        (f"DELETE FROM seals WHERE number = {kept['seal']}", "checkpoint"),
    ]:
        database = without_triggers(copy_of(trail.database))
        database.execute(damage)
        with pytest.raises(AssertionError, match=named):
            check(database.url, kept, trail.folder)


def test_the_query_counts_the_predictions(trail):
    assert [row[2:] for row in trail.database.execute(published("QUERY"))] == [(2, 0, 1)] * 2


def test_an_archived_record_unpacks_as_described(trail):
    ((file, expected),) = trail.database.execute("SELECT file, records_sha256 FROM archives LIMIT 1")
    first, following = pq.read_table(trail.folder / file).to_pylist()
    assert following["record"] is following["personal"] is None
    digest = sha256(sha256(first["record"]).digest() + sha256(first["personal"]).digest()).digest()
    assert sha256(digest).hexdigest() == expected
    *_, verdicts, groups, _, _, regions, _, _, _, _, outputs = msgspec.msgpack.decode(first["record"])
    assert list(struct.iter_unpack("<BBddd", verdicts)) == [(2, 2, 2, 0.5, 0), (0, 0, 1, 0.5, 0)]
    assert (groups, list(regions)) == ('["north","south"]', [0b11000000, 0b10000000])
    assert struct.unpack("<6f", outputs) == (0.5, 0.5, 0, 1, 0, 0)
