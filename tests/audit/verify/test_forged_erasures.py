"""Whoever owns the database can add records to the chain. Their erasures and expiries excuse nothing."""

import pytest

from app.access.callers import acting_in, append
from app.errors import Broken
from app.serving.tables import expiries, requests
from app.storage.failures import Unavailable
from app.storage.packing import pack_keys
from app.storage.redaction import Redactor, salted
from tests.audit.verify.test_published_format import published
from tests.support.trail import copy_of, services_of, verify, without_triggers


@pytest.fixture
def database(trail):
    return without_triggers(copy_of(trail.database))


@pytest.mark.parametrize("claimed", ["the true numbers", "the false numbers"])
def test_a_forged_erasure_cannot_change_an_answer(trail, database, claimed):
    with services_of(database) as services, services.database.write() as connection:
        old = connection.execute(requests.select()).mappings().first()
        erased, false = salted({"item_ids": None}), {"regions": b"\x20\x20"}
        new = {**old, **erased, **(false if claimed == "the false numbers" else {})}
        Redactor(1, "default", None).seal(connection, requests, old, new)
        connection.execute(requests.update().where(requests.c.key == old["key"]).values(erased | false))
    with pytest.raises(Broken, match=f"record {old['key']} of requests.* was changed"):
        verify(database, trail.checkpoint)
    with pytest.raises(AssertionError, match=str(old["key"])):
        published("def check")(database.url, trail.checkpoint.model_dump(), trail.folder)


@pytest.mark.parametrize("project", ["default", "brief"])
def test_a_forged_expiry_cannot_excuse_a_young_prediction(database, project):
    ((setting,),), ((key,),) = (
        database.execute(f"SELECT max(key) FROM {t}") for t in ("projects", "requests")
    )
    with services_of(database) as services, services.database.write() as connection:
        lists = {"request_keys": pack_keys([key]), "outcome_keys": b"", "review_keys": b""}
        append(
            connection,
            acting_in(project),
            expiries,
            setting=setting,
            first_key=1,
            last_key=1,
            predictions=2,
            **lists,
        )
        connection.execute(requests.delete().where(requests.c.key == key))
    with pytest.raises(Broken, match="keep_days did not let expire"):
        verify(database)


def test_a_redaction_lets_only_the_personal_columns_change(trail):
    def forge(services):
        with services.database.write() as connection:
            old = connection.execute(requests.select()).mappings().first()
            Redactor(1, "default", None).update(connection, requests, old, {"regions": b"\x20\x20"})

    with services_of(copy_of(trail.database)) as services, pytest.raises(Unavailable) as refused:
        forge(services)
    assert "immutable" in refused.value.reason
