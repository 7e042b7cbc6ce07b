"""Teams that share a service see nothing of each other."""

import json
import re
from dataclasses import dataclass

import pytest

from tests.access.test_scopes import PAGES, SCOPES, target
from tests.console.samples import UPLOAD
from tests.console.test_forms import refusal, upload
from tests.support.api import ids, warning_codes
from tests.support.console import COOKIE, page, sent_to, signed_in, text
from tests.support.data import named, nine_pets, nine_residuals, unique
from tests.support.keys import bearer, new_key, revoke
from tests.support.load import at_once
from tests.support.projects import erase, new_team, put_project, with_headers
from tests.support.replies import ok, problem
from tests.support.system import free_port
from tests.support.trail import command

REVIEW = {"max_size": 1, "on_oversized": "review"}


@dataclass
class Holdings:
    """One record of every kind. `word` is in all the text that was sent."""

    word: str
    by_collection: dict


def holdings_of(api):
    word = unique("secret")
    predictor = api.deploy(nine_pets(model_version=word, description=word), word, policy=REVIEW)
    item = {"id": word, "unit": word, "group": word, "metadata": {"a": word}, "probabilities": [0.5, 0.5, 0]}
    decided, still_open = predictor.predict(item, item)
    predictor.label([decided, still_open], ["cat", "dog"])
    ok(api.try_review(decided, "cat", note=word), 201)
    found = {"predictors": word, "predictions": still_open["id"], "reviews": still_open["id"]}
    found["calibrations"], found["keys"] = predictor.calibration["id"], new_key(api, "audit", name=word)["id"]
    found["comparisons"] = api.compare(named(nine_pets(model_version=word)))["id"]
    predictor.label(predictor.predict(*[[1, 0, 0]] * 200), ["dog"] * 200)
    found["alarms"] = api.all("/v1/alarms")[0]["id"]
    hook = {"url": f"http://127.0.0.1:{free_port()}/{word}", "events": ["alarm.fired"]}
    found["webhooks"] = ok(api.send("POST", "/v1/webhooks", hook), 201)["id"]
    found["erasures"] = erase(api, unit="nobody")["id"]
    return Holdings(word, found | {"projects": "default"})


def absent(name):
    """A name or id of the same form, which nothing has."""
    return re.sub(r"[0-9a-f]{6}(_\d)?$", r"000000\1", name)


def bodies(names):
    """For each route that takes a body, one that would succeed for the owner of these names."""
    model, calibration = names["predictors"], names["calibrations"]
    outcomes = [{"prediction_id": names["predictions"], "label": "fox"}, {"item_id": model, "label": "fox"}]
    return {
        "POST /v1/calibrations": {"from": calibration, "alpha": 0.3},
        "POST /v1/comparisons": {},
        "POST /v1/splits": {},
        "POST /v1/backtests": {},
        "PUT /v1/predictors/{name}": {"calibration_id": calibration},
        "POST /v1/predictors/{name}/predict": {
            "model_version": model,
            "items": [{"probabilities": [1, 0, 0]}],
        },
        "POST /v1/predictors/{name}/outcomes": {"outcomes": outcomes, "all_matches": True},
        "POST /v1/predictors/{name}/recalibrate": {},
        "POST /v1/reviews/{prediction_id}": {"label": "cat"},
        "POST /v1/keys": {},
        "POST /v1/webhooks": {},
        "POST /v1/alarms/{id}/acknowledge": {},
        "POST /v1/erasures": {"unit": model},
        "PUT /v1/projects/{name}": {"keep_days": 1},
    }


def path_for(route, names):
    """Fails for a route whose ids are of a kind that `holdings_of` lacks."""
    return re.sub(r"(\w+)/\{\w+\}", lambda found: f"{found[1]}/{names[found[1]]}", route.split()[1])


def without_own(body, names):
    """Replies may repeat what was asked for, and differ in their own new ids and times."""
    for name in names.values():
        body = body.replace(name, "NAME")
    return re.sub(r"era_\w+|20\d\d-[-\d]+T[\d:.]+Z", "", body)


def everything_of(api):
    lists = (
        "calibrations",
        "comparisons",
        "predictors",
        "predictions",
        "reviews",
        "keys",
        "erasures",
        "alarms",
        "webhooks",
    )
    return [api.all(f"/v1/{kind}") for kind in lists]


@pytest.mark.parametrize("owners_project", ["default", "named"])
def test_no_route_or_page_shows_or_changes_anything_of_another_project(serve, database, owners_project):
    server = serve(database, webhook_hosts="127.0.0.1")
    keys = [new_key(server.api, "admin"), new_team(server.api).key]
    owners_key, key = keys if owners_project == "default" else keys[::-1]
    owner, stranger = (with_headers(server.api, bearer(each)) for each in (owners_key, key))
    held = holdings_of(owner)
    before, real = everything_of(owner), held.by_collection
    unreal = {collection: absent(name) for collection, name in real.items()}
    secrets = {held.word, *real.values()} - {"default"}

    def check(route, send):
        first, second = send(real), send(unreal)
        assert first.status_code == second.status_code < 500, route
        if "{" in route or route in bodies(real):
            assert without_own(first.text, real) == without_own(second.text, unreal), route
        else:
            assert [secret for secret in secrets if secret in first.text] == [], route
        if "{" in route:
            assert first.status_code in (403, 404, 422), route

    for path, operations in server.api.get("/openapi.json")["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"

            def call(names, route=route, has_body="requestBody" in operation):
                body = bodies(names)[route] if has_body else None
                return stranger.send(route.split()[0], path_for(route, names), body)

            check(route, call)
            # Every filter of a list, tried with every value of the owner's.
            filters = [p["name"] for p in operation["parameters"] if p["in"] == "query" and "{" not in path]
            for name in filters if method == "get" else ():
                for value in (*secrets, "review", "oversized", "true", "open", "1"):
                    reply = stranger.client.get(path, params={name: value})
                    assert reply.is_client_error or not any(secret in reply.text for secret in secrets), route

    visitor = signed_in(server, key)
    for route in PAGES:
        form = {"data": {"label": "0", "point": "0"}} if "POST" in route and "{" in route else {}
        form |= {"params": {"project": key["project"]}} if "POST" in route and "project" in key else {}
        check(route, lambda names, r=route, f=form: visitor.request(r.split()[0], path_for(r, names), **f))
    for method, part in (("GET", "params"), ("POST", "data")):

        def change(names, method=method, part=part):
            fields = {"predictor": names["predictors"], "calibration_id": names["calibrations"]}
            return visitor.request(
                method, f"/console/change?project={key.get('project', 'default')}", **{part: fields}
            )

        check(f"{method} /console/change, with {{ids}}", change)
    assert held.word not in visitor.get("/", q=held.word[:-1]).text
    assert everything_of(owner) == before
    server.verify()


def test_two_teams_can_use_the_same_names_for_everything(api):
    teams = [new_team(api), new_team(api)]
    examples = named(nine_pets(model_version="v2"))
    teams[0].compare(examples | {"model_version": "v3"})
    problem(teams[0].try_calibrate(examples | {"model_version": "v3"}), 409, code="development_data_reused")
    assert "labels_reused" not in warning_codes(teams[1].calibrate(examples | {"model_version": "v3"}))
    first, second = (team.calibrate(examples) for team in teams)
    assert (first["id"] != second["id"], first["digest"]) == (True, second["digest"])

    predictors = [
        team.deploy(examples | {"alpha": alpha}, "triage")
        for team, alpha in zip(teams, (0.2, 0.3), strict=True)
    ]
    body, retry = (
        predictors[0].body({"id": "1", "unit": "1", "probabilities": [1, 0, 0]}),
        {"Idempotency-Key": "k"},
    )
    # Sent together, so that both teams' requests share a batch.
    replies = at_once(lambda predictor: ok(predictor.send(body, retry)), predictors * 4)
    assert [reply["alpha"] for reply in replies] == [0.2, 0.3] * 4
    for predictor, label in zip(predictors, ("cat", "dog"), strict=True):
        outcomes = {"outcomes": [{"item_id": "1", "label": label}]}
        assert ok(predictor.api.send("POST", f"{predictor.path}/outcomes", outcomes, retry))["recorded"] == 1
    assert [(r["predictions"], r["coverage"]["estimate"]) for r in (p.report() for p in predictors)] == [
        (1, 1),
        (1, 0),
    ]
    assert ok(predictors[1].try_recalibrate(), 201)["n"] == 1
    for team, coverage in zip(teams, ("1.0", "0.0"), strict=True):
        series = [line for line in team.client.get("/metrics").text.splitlines() if "{" in line]
        assert all(f'project="{team.name}"' in line for line in series)
        by_name = {line.partition("{")[0]: line.split()[-1] for line in series}
        assert (by_name["coverset_coverage"], by_name["coverset_predictions_total"]) == (coverage, "1.0")

    assert erase(teams[0], unit="1")["predictions"] == 1
    assert teams[0].client.delete(predictors[0].path).status_code == 204
    assert ids(teams[1].all("/v1/predictions", unit="1")) == ids(replies[1]["predictions"])
    assert ok(predictors[1].send(body, retry)) == replies[1]
    ok(predictors[1].send(body))


def test_the_header_lets_the_operator_choose_and_nobody_else(api):
    team, other = new_team(api), new_team(api)
    chosen = with_headers(api, {"Coverset-Project": team.name})
    predictor = chosen.deploy(nine_residuals())
    assert ids(predictor.predict(1)) == ids(team.all("/v1/predictions"))
    problem(api.client.get(predictor.path), 404)
    for name in ("nowhere", "", "a b", "x" * 300):
        problem(
            api.client.get("/v1/predictors", headers={"Coverset-Project": name}), 404, mentions=["no project"]
        )
    ok(team.client.get(predictor.path, headers={"Coverset-Project": team.name}))
    for name in (team.name, "default", "nowhere"):
        intruder = with_headers(other, {"Coverset-Project": name})
        problem(intruder.client.get(predictor.path), 403, code="forbidden")
        problem(intruder.send("POST", f"{predictor.path}/predict", predictor.body(1)), 403, code="forbidden")


def test_a_stored_admin_manages_only_its_own_projects_keys(api):
    team, other = new_team(api), new_team(api)
    made = new_key(team, "predict")
    assert (made["project"], ids(team.all("/v1/keys"))) == (team.name, [made["id"], team.key["id"]])
    for project in (other.name, "default", "nowhere"):
        problem(team.send("POST", "/v1/keys", {"name": "k", "scopes": ["audit"], "project": project}), 403)
    problem(
        api.send("POST", "/v1/keys", {"name": "k", "scopes": ["audit"], "project": "nowhere"}),
        422,
        loc=["project"],
    )
    assert ids(with_headers(api, {"Coverset-Project": other.name}).all("/v1/keys")) == [other.key["id"]]
    revoke(api, made)  # The operator needs no header for this.
    assert team.all("/v1/keys")[0]["revoked_at"]


def test_projects_are_made_once_and_listed(api):
    name = unique("project")
    assert ok(api.send("PUT", f"/v1/projects/{name}?dry_run=true", {}))["name"] == name
    assert ok(api.client.put(f"/v1/projects/{name}"), 201) == {"name": name, "keep_days": None, "expiring": 0}
    assert ok(api.send("PUT", f"/v1/projects/{name}", {"keep_days": 30}))["keep_days"] == 30
    assert ok(api.send("PUT", f"/v1/projects/{name}", {}))["keep_days"] == 30
    newest, *_, oldest = api.all("/v1/projects", limit=7)
    assert (newest, oldest["name"]) == ({"name": name, "keep_days": 30}, "default")
    assert put_project(api, name, keep_days=None)["keep_days"] is None
    for days in (0, -1, 1.5, "7", 10**9):
        problem(api.send("PUT", f"/v1/projects/{name}", {"keep_days": days}), 422, loc=["keep_days"])
    problem(api.client.put("/v1/projects/a b"), 422)


def test_one_team_never_meets_the_word(serve, new_database):
    server = serve(new_database("sqlite"), webhook_hosts="127.0.0.1")
    held = holdings_of(server.api)
    shown = [
        json.dumps(everything_of(server.api)),
        server.client.get("/metrics").text,
        command(server.database, "verify").stdout,
    ]
    visitor = signed_in(server)
    shown += [visitor.get(path_for(route, held.by_collection)).text for route in PAGES if "GET" in route]
    assert [each[:200] for each in shown if "project" in each.lower()] == []


def test_a_local_caller_can_use_projects_and_erase_but_not_make_keys(serve, new_database):
    api = serve(new_database("sqlite"), admin_key=None).api
    put_project(api, "red")
    red = with_headers(api, {"Coverset-Project": "red"})
    red.deploy(nine_residuals()).one({"prediction": 1, "unit": "ann"})
    assert [erase(each, unit="ann")["predictions"] for each in (api, red)] == [0, 1]
    problem(red.client.get("/v1/keys"), 403, mentions=["COVERSET_ADMIN_KEY"])


def test_the_operator_switches_projects_in_the_console(shared_server):
    server = shared_server()
    team = new_team(server.api)
    name, operator = team.deploy(nine_residuals()).name, signed_in(server)
    assert operator.get(f"/console/predictors/{name}").status_code == 404
    chosen = operator.post("/console/project", project=team.name)
    cookies = {"Cookie": f"{COOKIE}={operator.token}; coverset_project={chosen.cookies['coverset_project']}"}
    home = page(operator.request("GET", sent_to(chosen), cookies))
    assert (name in text(home), text(home.select_one("[name=project] [selected]"))) == (True, team.name)

    form = page(operator.request("GET", UPLOAD, cookies)).select_one("#upload")
    assert "Nothing was stored" in refusal(upload(operator, path=form["action"]), 412)
    # The same holds for every form, also for one from before there was a second project.
    for route, allowed in PAGES.items():
        if "POST" in route and allowed != SCOPES:
            assert "Nothing was stored" in refusal(operator.request(*target(route), cookies), 412), route

    member = signed_in(server, new_team(server.api).key)
    page(member.post("/console/project", project=team.name), 403)
    cookies = {"Cookie": f"{COOKIE}={member.token}; coverset_project={team.name}"}
    assert not {name, team.name} & set(text(page(member.request("GET", "/", cookies))).split())
