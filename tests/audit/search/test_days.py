"""A day's version changes whenever its export would."""

from datetime import UTC, datetime

from tests.support.data import nine_pets
from tests.support.projects import erase, new_team
from tests.support.replies import ok

PATH = "/v1/predictions/days"


def test_every_change_to_a_day_gives_it_a_new_version_and_nothing_else_does(api):
    team, versions = new_team(api), []
    predictor = team.deploy(nine_pets(), policy={"max_size": 1, "on_oversized": "review"})
    assert team.all(PATH) == []

    def note():
        (day,) = team.all(PATH, predictor=predictor.name)
        versions.append(day["version"])
        return day

    first, _ = predictor.predict({"unit": "a", "probabilities": [0.5, 0.5, 0]}, [1, 0, 0])
    day = note()
    assert (day["day"], day["predictions"]) == (datetime.now(UTC).date().isoformat(), 2)
    for change in (
        lambda: predictor.predict([1, 0, 0]),
        lambda: predictor.label([first], ["cat"]),
        lambda: predictor.label([first], ["dog"]),
        lambda: ok(team.try_review(first, "cat", note="Seen"), 201),
        lambda: erase(team, unit="a"),
    ):
        change()
        note()
    assert len(set(versions)) == len(versions)

    for other in (api.deploy(nine_pets()), team.deploy(nine_pets())):
        other.label(other.predict([1, 0, 0]), ["cat"])
    assert note()["version"] == versions[-2]
    assert team.all(PATH)[0]["predictions"] == 4
