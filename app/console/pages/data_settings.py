"""The pages for erasure, projects and retention. Each counts first, since none can be undone."""

from typing import Annotated

from fastapi import APIRouter, Request, Response

from app.access.authentication import also, check_operator
from app.access.callers import Caller
from app.access.projects import ProjectChange
from app.audit.erasure.schemas import Person
from app.console import typed
from app.console.pages.changes import check_name
from app.console.rendering import redirect, render
from app.console.routing import Admin, Form, Listed, filled, pages, visitor
from app.inputs import documents
from app.storage.idempotency import Attempt
from app.wiring import Services

Operator = Annotated[Caller, also(visitor("admin"), check_operator)]


def router(services: Services) -> APIRouter:
    routes = pages()

    @routes.get("/console/erasures")
    def erasure_list(request: Request, caller: Admin, paging: Listed) -> Response:
        return render(request, "erasures", page=services.erasures.find(caller, paging), form={})

    @routes.post("/console/erasures")
    def erase(request: Request, caller: Admin, paging: Listed, form: Form) -> Response:
        """The person is named in the body alone, since browsers and proxies keep addresses."""
        name, by = form.get("name", ""), "item_id" if form.get("by") == "item_id" else "unit"
        person = documents.validate(Person, {by: name})
        result = services.erasures.erase(caller, person, dry_run="confirmed" not in form)
        page = services.erasures.find(caller, paging)
        return render(
            request, "erasures", page=page, form=form, result=result, has_spaces=name != name.strip()
        )

    @routes.get("/console/teams")
    def project_list(request: Request, _: Operator, paging: Listed) -> Response:
        return render(request, "teams", page=services.projects.find(paging), form={})

    @routes.post("/console/teams")
    def put_project(request: Request, caller: Operator, paging: Listed, sent: Form) -> Response:
        form = filled(sent)
        name, days = check_name(form.get("name", "").strip(), "name"), form.get("keep_days")
        change = documents.validate(ProjectChange, {"keep_days": days and typed.count("keep_days", days)})
        result, _ = services.projects.put(caller, name, change, "confirmed" not in form, Attempt())
        if "confirmed" in form:
            return redirect("/console/teams")
        return render(request, "teams", page=services.projects.find(paging), form=form, result=result)

    return routes
