"""Adds the console's pages and static files to the application."""

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles

from app.access.authentication import Access
from app.access.sessions import Sessions
from app.console.pages import (
    access_settings,
    alarms,
    audit,
    calibrations,
    changes,
    data_settings,
    feedback,
    predictors,
    reviews,
    sign_in,
    tools,
    trials,
)
from app.console.rendering import STATIC
from app.wiring import Services


def install(api: FastAPI, services: Services, access: Access) -> None:
    api.state.sessions = sessions = Sessions(services.database, services.keys, services.settings)
    api.state.projects = services.projects
    parts = predictors, changes, alarms, feedback, calibrations, trials, audit, reviews
    routers = [part.router(services) for part in (*parts, access_settings, data_settings)]
    for router in (*routers, sign_in.router(sessions, access), tools.router()):
        api.router.routes.extend(router.routes)
    api.mount("/static", StaticFiles(directory=STATIC))
