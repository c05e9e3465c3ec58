"""The inspector's routes."""

from collections.abc import Collection

from aiohttp import web

from replay.inspector.guard import add_headers, guard


def make_app(settings: object, token: str, hosts: Collection[str] = ()) -> web.Application:
    app = web.Application(middlewares=[guard(token, hosts)])
    app.on_response_prepare.append(add_headers)
    return app
