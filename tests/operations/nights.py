"""What a night tells its team, and what it leaves on the server."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

GATES = {"notify": "custom-webhook/night"}


@contextmanager
def inbox(refusals=()):
    """The messages that the block in `GATES` delivers, on loopback.

    Each request first takes a status out of the list `refusals`, until that is empty.
    """
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (status := refusals.pop(0) if refusals else 204) == 204:
                received.append(json.loads(body)["text"])
            self.send_response(status)
            if status == 429:
                self.send_header("Retry-After", "7")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url, message = f"http://127.0.0.1:{server.server_port}", {"text": "{{subject}}: {{body}}"}
        block = CustomWebhookNotificationBlock(name="night", url=url, json_data=message)
        block.save("night", overwrite=True)
        yield received
        server.shutdown()


def states_of(night):
    """That of a flow run, then those of its subflows."""
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import FlowRunFilter

    with get_client(sync_client=True) as client:
        within = FlowRunFilter(parent_flow_run_id={"any_": [night]})
        runs = [client.read_flow_run(night), *client.read_flow_runs(flow_run_filter=within)]
    return [run.state_name for run in runs]


def verdict_of(night):
    from prefect.client.orchestration import get_client
    from prefect.client.schemas.filters import ArtifactFilter

    wanted = ArtifactFilter(flow_run_id={"any_": [night]}, key={"any_": ["verdict"]})
    with get_client(sync_client=True) as client:
        (verdict,) = client.read_artifacts(artifact_filter=wanted)
    return f"{verdict.description}\n{verdict.data}"
