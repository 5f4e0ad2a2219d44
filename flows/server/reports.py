"""The reports of a workspace, on Prefect's server and behind its password. Nothing else is."""

import base64
import secrets
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route

from recsys.store.runs import ID, REPORT
from recsys.store.served import password
from recsys.store.workspace import Workspace

_HEADERS = {
    # A report has an origin of its own, so nothing in it could read the UI's stored password.
    "Content-Security-Policy": "sandbox allow-scripts allow-popups allow-downloads",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def add_reports(app: Starlette, workspace: Workspace) -> None:
    reports = _Reports(workspace)
    app.router.routes.insert(0, Route("/reports/{path:path}", reports.send))
    app.middleware("http")(reports.remember_login)  # type: ignore[attr-defined]
    # Another name for this address is a web page that has rebound its own name to loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


class _Reports:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._authorisation = f"Basic {base64.b64encode(password(workspace).encode()).decode()}"
        self._cookie, self._pass = f"recsys-{secrets.token_hex(4)}", secrets.token_urlsafe()

    async def remember_login(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        """A link carries no password, so logging in to the UI earns a pass for reports."""
        response = await answer(request)
        if "sec-fetch-site" in request.headers and self._has_password(request):
            response.set_cookie(
                self._cookie, self._pass, path="/reports/", httponly=True, samesite="strict"
            )
        return response

    async def send(self, request: Request) -> Response:
        has_pass = _same(request.cookies.get(self._cookie, ""), self._pass)
        if not (has_pass or self._has_password(request)):
            challenge = {"WWW-Authenticate": 'Basic realm="recsys"'}
            return PlainTextResponse("Log in to the Prefect UI first.", 401, challenge)
        run, _, name = request.path_params["path"].partition("/")
        file = self._workspace.runs / run / REPORT
        if ID.fullmatch(run) and name == REPORT and file.is_file() and not file.is_symlink():
            return FileResponse(file, headers=_HEADERS)
        return PlainTextResponse("There is no such report.", 404)

    def _has_password(self, request: Request) -> bool:
        return _same(request.headers.get("authorization", ""), self._authorisation)


def _same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
