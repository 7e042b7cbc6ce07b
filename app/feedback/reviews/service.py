"""Recording the decisions of reviewers. The first decision on a prediction holds."""

from collections.abc import Iterable

import sqlalchemy as sa

from app.access.callers import Caller, append, visible
from app.conformal.policy import ACTIONS
from app.errors import Refusal, invalid_field, quote
from app.feedback.reviews.schemas import NewReview, ReviewView
from app.feedback.tables import feedback_lock, reviews
from app.inputs import new_labels
from app.inputs.validation import read_labels
from app.serving.ids import format_prediction_id
from app.serving.predictions.reader import Reader
from app.serving.tables import requests
from app.storage.bulk import one_of
from app.storage.engine import Database
from app.storage.idempotency import Attempt, Receipt
from app.storage.packing import from_json, to_json
from app.storage.record_keys import new_keys


def decisions(connection: sa.Connection, request_keys: Iterable[int]) -> dict[tuple[int, int], ReviewView]:
    """Reads the decisions on these requests' predictions, by the request's key and the position."""
    query = sa.select(reviews).where(one_of(connection, reviews.c.request_key, request_keys))
    return {
        (row.request_key, row.position): {
            "prediction_id": format_prediction_id(row.request_key, row.position),
            "label": from_json(row.answer or row.label),
            "note": row.note,
            "created_at": row.created_at,
            "created_by": row.created_by,
        }
        for row in connection.execute(query)
    }


class Reviews:
    def __init__(self, database: Database, reader: Reader) -> None:
        self._database = database
        self._reader = reader

    def decide(self, caller: Caller, prediction_id: str, review: NewReview, attempt: Attempt) -> ReviewView:
        stored = self._reader.one(caller, prediction_id)
        answered, address = stored.answered, (int(stored.keys[0]), int(stored.positions[0]))
        is_spot_check = answered.spot_checks is not None and answered.spot_checks[0]
        if (action := ACTIONS[answered.verdicts["action"][0]]) != "review" and not is_spot_check:
            raise Refusal(
                "not_in_review", f"This prediction's action is {action}, so it is not up for review."
            )
        layout = new_labels.opened(answered.calibration.layout, review.on_new_label)
        try:
            labels = read_labels([review.label], layout)
        except Refusal as refusal:
            raise invalid_field("label", refusal.faults[0].message) from None
        judged = new_labels.judge(layout, answered.regions, labels, answered.items.offers)
        label, is_personal = to_json(judged.labels[0]), bool(review.note) or layout.has_offers
        with self._database.write(lock=feedback_lock(caller)) as connection:
            # Under the lock, so that no erasure can come between this and the note.
            own = visible(caller, requests, key=address[0])
            marks = connection.scalar(sa.select(requests.c.item_erased).where(own))
            is_erased = bool(marks and from_json(marks)[address[1]])
            if is_erased and review.note:
                raise invalid_field("note", "cannot be kept, since this prediction's person was erased")
            # Nobody can judge erased candidates, so their review only takes them off the queue.
            if (is_void := is_erased and layout.has_offers) and review.label != []:
                raise invalid_field("label", "cannot be kept, since these candidates were erased; send []")
            if first := decisions(connection, address[:1]).get(address):
                name = quote((answered.items.ids or [None])[0] or prediction_id)
                by = f" by {quote(first['created_by'])}" if first["created_by"] else ""
                raise Refusal(
                    "already_reviewed",
                    f"Your decision was not recorded: {name} was decided{by} "
                    f"at {first['created_at']}: {quote(first['label'])}.",
                )
            append(
                connection,
                caller,
                reviews,
                new_keys(after=address[0]).start,
                predictor=answered.revision.predictor,
                revision=answered.revision.number,
                request_key=address[0],
                position=address[1],
                label="null" if layout.has_offers else label,
                answer=label if layout.has_offers and not is_void else None,
                was_right=int(judged.shares[0] == 1) if is_spot_check and not is_void else None,
                note=review.note,
            )
            attempt.settle(
                connection, address[:1] if is_personal else (), request_key=address[0], position=address[1]
            )
            return decisions(connection, address[:1])[address]

    def recall(self, caller: Caller, receipt: Receipt) -> ReviewView:
        """Gives a retry what `decide` gave to its first attempt."""
        key, position = receipt["request_key"], receipt["position"]
        with self._database.read() as connection:
            if found := decisions(connection, [key]).get((key, position)):
                return found
        raise self._reader.missing(caller, format_prediction_id(key, position))
