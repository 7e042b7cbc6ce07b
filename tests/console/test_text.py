"""Users' text stays text. `page` refuses any inline script or handler; here it must also come back whole."""

from urllib.parse import quote

import httpx

from tests.console.samples import UPLOAD, everywhere
from tests.support.api import Api
from tests.support.console import Visitor, page, signed_in, text
from tests.support.keys import bearer, new_key

MARKUP = "\"'></title></pre></select><i onclick=x>{{7*7}}&amp;é<script>x</script>"


def test_stored_text_is_shown_as_it_was_sent(shared_server):
    server = shared_server()
    key = new_key(server.api, "admin", name=f"key{MARKUP}")
    with httpx.Client(base_url=server.url, headers=bearer(key), trust_env=False, timeout=60) as client:
        shown = everywhere(Api(client), MARKUP)
    visitor = signed_in(server, key)
    for path, fields in shown.items():
        found = visitor.see(path)
        assert found.find("i") is None, path
        assert key["name"] in text(found.header)
        for whole_record in found.find_all("pre"):
            whole_record.decompose()
        assert [field for field in fields if field + MARKUP not in text(found.main)] == [], path


def test_text_in_a_link_or_a_refused_form_is_shown_as_it_was_sent(admin):
    upload = {"data": {"model_version": MARKUP, "alpha": "0.1", "score": "lac"}}
    upload["files"] = {"file": ("a.csv", "label,p_a,p_b\n<i onclick=x>,1,0\n")}
    for response, field in [
        (admin.get("/console/audit", item_id=MARKUP), "item_id"),
        (admin.get("/console/audit", since=MARKUP), "since"),
        (admin.get("/console/planner", alpha=MARKUP), "alpha"),
        (Visitor(admin.server).get("/sign-in", next=MARKUP), "next"),
        (admin.request("POST", UPLOAD, **upload), "model_version"),
    ]:
        found = page(response, 200, 422)
        assert found.select_one(f"input[name={field}]")["value"] == MARKUP
        assert found.find("i") is None
    for kind in ("predictors", "calibrations", "comparisons", "predictions"):
        assert page(admin.get(f"/console/{kind}/{quote('<i onclick=x>')}"), 404, 422).find("i") is None
