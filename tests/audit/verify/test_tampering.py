"""What `verify` finds after the database's owner has switched the triggers off."""

import re

import pytest
import sqlalchemy as sa

from app.errors import Broken
from app.storage.chain import GENESIS, seal_hash
from app.storage.formats import covered_values
from app.storage.records import record_digest
from app.storage.tables import metadata
from tests.support.database import RECORD_TABLES
from tests.support.trail import command, copy_of, no_progress, services_of, without_triggers

SEALED = [name for name in RECORD_TABLES if name != "example_chunks"]
INDEXES = ["fact_blocks", "block_tags", "item_runs", "item_pages", "group_names", "idempotency"]


class Owner:
    """Changes a copy inside a transaction, which `verify` joins and its verdict rolls back."""

    def __init__(self, services):
        self.services = services

    def rows(self, name):
        table = metadata.tables[name]
        with self.services.database.read() as connection:
            return connection.execute(sa.select(table).order_by(*table.primary_key)).mappings().all()

    def verdict(self, *statements, checkpoint=None, replay=False):
        try:
            with self.services.database.write() as connection:
                for statement in statements:
                    connection.execute(statement)
                self.services.verifier.verify(checkpoint, replay, None, no_progress)
                raise Broken("whole")
        except Broken as verdict:
            return str(verdict)

    def forgery(self, name, row, **values):
        """Statements that change a record, and every seal to suit."""
        old, new = (
            record_digest(*covered_values(f"{name}/2", record)) for record in (row, {**row, **values})
        )
        statements, previous = [edit(name, row, **values)], GENESIS
        for seal in self.rows("seals"):
            entries = seal["entries"].replace(old, new)
            its_hash = seal_hash(seal["number"], seal["created_at"], previous, entries)
            statements.append(edit("seals", seal, entries=entries, previous=previous, hash=its_hash))
            previous = its_hash
        return statements


@pytest.fixture(scope="module")
def owner(trail):
    with services_of(without_triggers(copy_of(trail.database))) as services:
        yield Owner(services)
        assert Owner(services).verdict(checkpoint=trail.checkpoint) == "whole"


def delete(name, row):
    table = metadata.tables[name]
    return table.delete().where(*(column == row[column.name] for column in table.primary_key))


def edit(name, row, /, **values):
    return metadata.tables[name].update().where(delete(name, row).whereclause).values(values)


def insert(name, row, /, **values):
    return metadata.tables[name].insert().values({**row, **values})


def altered(value):
    if isinstance(value, bytes):
        return bytes([value[0] ^ 1]) + value[1:] if value else b"x"
    return value + (1000 if isinstance(value, int) else "x")


def edits(name, row):
    """One statement for each column that has a value."""
    return {c: edit(name, row, **{c: altered(value)}) for c, value in row.items() if value is not None}


@pytest.mark.parametrize("name", SEALED)
def test_an_edit_to_any_column_is_named(owner, name):
    row = owner.rows(name)[-1]
    for column, statement in edits(name, row).items():
        how = "deleted" if column == "key" else "changed"
        assert re.match(f"record {row['key']} of {name}.* was {how}", owner.verdict(statement)), column


@pytest.mark.parametrize("name", SEALED)
def test_a_deleted_inserted_or_reordered_record_is_named(owner, name):
    first, *_, last = owner.rows(name)
    for row in (first, last):
        assert re.match(f"record {row['key']} of {name}.* was deleted", owner.verdict(delete(name, row)))
    unique = {
        c: altered(last[c])
        for c in ("digest", "revision", "position", "secret_sha256", "api_key", "alarm", "number")
        if last.get(c) is not None
    }
    for key in (first["key"] - 1, first["key"] + 1, last["key"] + 1):
        verdict = owner.verdict(insert(name, last, key=key, **unique))
        assert re.match(f"record {key} of {name}.* was inserted", verdict)
    swap = [delete(name, first), delete(name, last)]
    for row, place in ((first, last), (last, first)):
        swap.append(insert(name, row, key=place["key"], created_at=place["created_at"]))
    assert re.match(f"record {first['key']} of {name}.* was changed", owner.verdict(*swap))


def test_changed_examples_are_traced_to_their_calibration(owner):
    name, chunk = "example_chunks", owner.rows("example_chunks")[0]
    for statement in [*edits(name, chunk).values(), delete(name, chunk), insert(name, chunk, first_row=9)]:
        assert f"the examples of record {chunk['calibration_key']} of" in owner.verdict(statement)


@pytest.mark.parametrize("name", INDEXES)
def test_an_edited_or_missing_index_row_is_found(owner, name):
    # Old idempotency keys belong to archived requests, of which nothing is left to compare.
    row = max(owner.rows(name), key=lambda row: row.get("request_key", 0))
    changes = edits(name, row) | {"the row": delete(name, row)}
    if name == "item_runs":
        changes["first_key"] = edit(name, row, first_key=row["last_key"])
        changes["last_key"] = edit(name, row, last_key=row["first_key"])
    verdicts = {what: owner.verdict(statement) for what, statement in changes.items()}
    assert {what: verdict for what, verdict in verdicts.items() if "`coverset reindex`" not in verdict} == {}


def test_a_miss_cannot_be_turned_into_a_hit_in_the_indexes(owner):
    block = owner.rows("fact_blocks")[0]
    flattering = block["facts"][:-13] + b"\0\0\x80\x3f" + block["facts"][-9:]
    verdict = owner.verdict(edit("fact_blocks", block, facts=flattering))
    assert f"fact_blocks does not match record {block['last_key']} of requests" in verdict


def test_a_changed_or_missing_seal_is_named(owner):
    seal = owner.rows("seals")[1]
    for statement in [*edits("seals", seal).values(), delete("seals", seal)]:
        assert owner.verdict(statement).startswith("seal 2 ")


def test_only_a_checkpoint_shows_a_rewritten_chain(owner, trail):
    forgery = owner.forgery("api_keys", owner.rows("api_keys")[0], created_by="another")
    assert owner.verdict(*forgery) == "whole"
    assert "the chain was rewritten" in owner.verdict(*forgery, checkpoint=trail.checkpoint)


def test_only_a_checkpoint_shows_a_chain_cut_short(owner, trail):
    cut = [metadata.tables[name].delete() for name in (*RECORD_TABLES, *INDEXES, "seals")]
    cut.append(metadata.tables["index_progress"].update().values(seal=0))
    assert owner.verdict(*cut) == "whole"
    assert "cut short" in owner.verdict(*cut, checkpoint=trail.checkpoint)
    assert "cut short" in owner.verdict(delete("seals", owner.rows("seals")[-1]), checkpoint=trail.checkpoint)


def test_a_false_threshold_is_found_even_under_a_rewritten_chain(owner):
    row = owner.rows("calibrations")[0]
    cutoffs = row["cutoffs"].replace("0.5", "0.25")
    verdict = owner.verdict(*owner.forgery("calibrations", row, cutoffs=cutoffs))
    assert f"the threshold of record {row['key']}" in verdict


def test_replay_finds_a_false_set_even_under_a_rewritten_chain(owner):
    row = owner.rows("requests")[0]
    forgery = owner.forgery("requests", row, regions=row["regions"][:1] + b"\x40")
    assert owner.verdict(*forgery) == "whole"
    assert owner.verdict(*forgery, replay=True) == f"the prediction pred_{row['key']:016x}_1 does not replay"


def test_the_command_names_the_record_and_exits_with_1(trail):
    database = without_triggers(copy_of(trail.database))
    database.execute("UPDATE requests SET created_by = 'another'")
    ((key,),) = database.execute("SELECT min(key) FROM requests")
    done = command(database, "verify")
    assert done.returncode == 1
    assert re.fullmatch(f"NOT WHOLE: .*pred_{key:016x}_0.* was changed.\n", done.stdout)
