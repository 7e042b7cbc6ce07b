"""The demo's drifting series: simulated hourly rentals, which outgrow their model in the third week."""

import math
import random

import httpx

from app.demo.client import Json, send

NAME, MODEL = "rentals", {"model_version": "rentals-1"}
HOURS_A_DAY, DAYS_A_WEEK, WEEKS, CALM_WEEKS = 24, 7, 5, 2


def _days() -> list[list[Json]]:
    """The first two weeks calibrate, and the other five are served."""
    noise, days = random.Random(0), []
    for day in range(-2 * DAYS_A_WEEK, WEEKS * DAYS_A_WEEK):
        growth, hours = 1.4 if day >= CALM_WEEKS * DAYS_A_WEEK else 1, []
        for hour in range(HOURS_A_DAY):
            forecast = round(60 - 45 * math.cos(2 * math.pi * hour / HOURS_A_DAY), 1)
            rentals = max(0, round(growth * forecast + 30 * (noise.random() - noise.random())))
            hours.append({"id": f"day{day}-{hour}h", "prediction": forecast, "label": rentals})
        days.append(hours)
    return days


def take_through(client: httpx.Client) -> str:
    """Predicts each day and then sends its outcomes. Returns a summary."""
    path, days = f"/v1/predictors/{NAME}", _days()
    examples, served = [row for day in days[: 2 * DAYS_A_WEEK] for row in day], days[2 * DAYS_A_WEEK :]
    description = "Simulated hourly rentals, which grow by 40% in week 3; the threshold follows the outcomes"
    recipe = {"score": "signed_residual", "alpha": 0.1, "bounds": [0, None], "description": description}
    calibration = send(client, "POST", "/v1/calibrations", **MODEL, **recipe, examples=examples)
    newest = send(client, "GET", "/v1/predictions", predictor=NAME, limit=1)["items"]
    if not newest:
        send(client, "PUT", path, calibration_id=calibration["id"], adapt=True)
    done = send(client, "GET", f"{path}/report")["predictions"] // HOURS_A_DAY
    for number, day in list(enumerate(served))[max(done - 1, 0) :]:
        if number >= done:
            items = [{"id": row["id"], "prediction": row["prediction"]} for row in day]
            send(client, "POST", f"{path}/predict", **MODEL, items=items)
        outcomes = [{"item_id": row["id"], "label": row["label"]} for row in day]
        send(client, "POST", f"{path}/outcomes", outcomes=outcomes, all_matches=True)

    listed = send(client, "GET", f"{path}/adjustments", up_to=len(served))["items"]
    hits = [not any(each["missed"]) for found in reversed(listed) for each in found["strata"][0]["outcomes"]]
    week = HOURS_A_DAY * DAYS_A_WEEK
    weekly = ", ".join(f"{sum(hits[at : at + week]) / week:.0%}" for at in range(0, WEEKS * week, week))
    return f"{NAME}: {description}\n  Coverage     by week {weekly} (the target is 90% in the long run)"
