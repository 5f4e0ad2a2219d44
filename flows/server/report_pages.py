"""The server gives a workspace's reports, and no other file, to whoever has its password."""

import base64
import secrets
import time

from starlette.applications import Starlette
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from flows.server.internals import STORED_LOGIN
from recsys.store.runs import ID, REPORT, list_runs
from recsys.store.served import password
from recsys.store.workspace import Workspace

_HEADERS = {
    # A report has an origin of its own, so nothing in it could read the UI's stored password.
    "Content-Security-Policy": "sandbox allow-scripts allow-popups allow-downloads",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SECONDS_TO_USE_A_PASS = 30
# A link carries no password, so this page trades the UI's login for a pass that works once.
# Nothing else remembers the login, so it ends with the UI's Logout.
_LOGIN_PAGE = f"""<!doctype html><title>recsys</title>
<p hidden><a href="/">Log in to the Prefect UI</a> first, then open this link again.</p>
<script type="module">
const headers = {{Authorization: `Basic ${{localStorage.getItem("{STORED_LOGIN}")}}`}};
const answer = await fetch("/reports/pass", {{headers}});
if (answer.ok) location.replace(`?pass=${{await answer.text()}}${{location.hash}}`);
else document.querySelector("p").hidden = false;
</script>"""


def add_reports(app: Starlette, workspace: Workspace) -> None:
    reports = _Reports(workspace)
    app.router.routes.insert(0, Route("/reports/{path:path}", reports.send))
    app.router.routes.insert(0, Route("/reports/pass", reports.give_pass))
    # Another name for this address is a web page that has rebound its own name to loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])


class _Reports:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._authorisation = f"Basic {base64.b64encode(password(workspace).encode()).decode()}"
        self._passes: dict[str, float] = {}

    async def give_pass(self, request: Request) -> Response:
        if not self._has_password(request):
            return PlainTextResponse("Log in to the Prefect UI first.", 401)
        given = secrets.token_urlsafe()
        self._passes[given] = time.monotonic() + _SECONDS_TO_USE_A_PASS
        return PlainTextResponse(given, headers=_HEADERS)

    async def send(self, request: Request) -> Response:
        has_pass = self._passes.pop(request.query_params.get("pass", ""), 0) > time.monotonic()
        if not (has_pass or self._has_password(request)):
            # A browser that is challenged would keep the password until it is closed.
            is_browser = "sec-fetch-site" in request.headers
            challenge = {} if is_browser else {"WWW-Authenticate": 'Basic realm="recsys"'}
            return HTMLResponse(_LOGIN_PAGE, 401, challenge)
        run, _, name = request.path_params["path"].partition("/")
        if run == "latest":
            newest_first = reversed(list_runs(self._workspace))
            nights = (
                one for one in newest_first if not (one.readable_manifest() or {}).get("trial")
            )
            if not (latest := next(nights, None)):
                return PlainTextResponse("No night has run yet. A trial links its own report.", 404)
            run = latest.id
        file = self._workspace.runs / run / REPORT
        if ID.fullmatch(run) and name == REPORT and file.is_file() and not file.is_symlink():
            return FileResponse(file, headers=_HEADERS)
        return PlainTextResponse("There is no such report.", 404)

    def _has_password(self, request: Request) -> bool:
        given = request.headers.get("authorization", "")
        return secrets.compare_digest(given.encode(), self._authorisation.encode())
