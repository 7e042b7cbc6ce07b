"""How long a request may wait for the database."""

import time
from contextvars import copy_context

import pytest

from app.storage.failures import OutOfTime, Stalled, Unavailable
from app.storage.patience import Patience, arrival


def seconds_for(patience, age):
    def ask():
        arrival.set(time.monotonic() - age)
        return patience.seconds()

    return copy_context().run(ask)


def test_a_requests_age_counts_only_after_a_timeout():
    patience = Patience(100)
    patience.note(Unavailable(OutOfTime()))
    assert seconds_for(patience, 1000) == 100
    patience.note(Unavailable(Stalled()))
    assert [round(seconds_for(patience, age), -1) for age in (0, 50, 100, 140)] == [100, 100, 50, 10]
    assert patience.seconds() == 100  # Background work has no age.
    with pytest.raises(OutOfTime):
        seconds_for(patience, 150)
