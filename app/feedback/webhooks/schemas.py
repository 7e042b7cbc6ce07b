"""The bodies of the requests and replies about webhooks."""

from typing import Annotated, Literal

from pydantic import Field
from typing_extensions import TypedDict

from app.inputs.fields import Fields

Subscribable = Literal["alarm.fired", "alarm.closed", "revision.created"]
EventType = Literal[Subscribable, "webhook.test"]


class NewWebhook(Fields):
    url: Annotated[str, Field(max_length=2000, description="Its host must be in COVERSET_WEBHOOK_HOSTS.")]
    events: Annotated[list[Subscribable], Field(min_length=1, max_length=20)]


class WebhookView(TypedDict):
    id: str
    url: str
    events: list[Subscribable]
    created_at: str
    created_by: str | None


class WebhookWithSecret(WebhookView):
    secret: str


class DeliveryView(TypedDict):
    id: str
    """The header `webhook-id` of each of its attempts."""
    type: EventType
    created_at: str
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    last_attempt_at: str | None
    next_attempt_at: str | None
    response_status: int | None
    error: str | None
