"""The pages that start and end a session, and choose its project."""

import re
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from app.access.authentication import Access
from app.access.callers import Caller
from app.access.sessions import Sessions
from app.console import cookie
from app.console.rendering import redirect, render
from app.console.routing import Form, is_from_script, pages, sign_in_again, visitor
from app.errors import Refusal

# Signing in leads only to the console's own paths, so that a link cannot send someone elsewhere.
_OWN_PATH = re.compile(r"/(lab|console(/[A-Za-z0-9][A-Za-z0-9._-]*)+)(\?[!-~]*)?")


def router(sessions: Sessions, access: Access) -> APIRouter:
    routes = pages()

    @routes.get("/sign-in")
    def sign_in_page(request: Request, next: str = "") -> Response:
        return render(request, "sign_in", next=next) if sessions.required else redirect("/")

    @routes.post("/sign-in")
    async def sign_in(request: Request, form: Form) -> Response:
        secret, then = form.get("key", "").strip().encode(), form.get("next", "")
        try:
            caller = await access.authorize({b"authorization": b"Bearer " + secret}, ())
        except Refusal as refusal:
            if is_from_script(request) and refusal.code == "unauthorized":
                return sign_in_again(request, refusal.detail)
            return render(request, "sign_in", next=then, error=refusal)
        response = redirect(then if _OWN_PATH.fullmatch(then) else "/")
        if sessions.required:
            cookie.write(
                request, response, "session", await run_in_threadpool(sessions.start, caller, secret)
            )
        return response

    @routes.post("/console/project")
    async def choose_project(request: Request, caller: Annotated[Caller, visitor()], form: Form) -> Response:
        chosen, response = await access.choose(caller, form.get("project", caller.project)), redirect("/")
        cookie.write(request, response, "project", chosen.project)
        return response

    @routes.post("/sign-out")
    def sign_out(request: Request) -> Response:
        if token := cookie.read(request, "session"):
            sessions.end(token)
        response = redirect("/sign-in")
        cookie.delete(request, response)
        return response

    return routes
