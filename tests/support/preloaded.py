"""The warm process imports this module, and with it everything that a command would import."""

import gc
import importlib
import pkgutil

import app

LIBRARIES = (
    "anyio._backends._asyncio",
    "psycopg",
    "rich.progress",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "uvicorn.lifespan.on",
    "uvloop",
)

for name in (*(module.name for module in pkgutil.walk_packages(app.__path__, "app.")), *LIBRARIES):
    importlib.import_module(name)

# Otherwise each fork's first collection would walk, and so copy, all that was imported.
gc.freeze()
