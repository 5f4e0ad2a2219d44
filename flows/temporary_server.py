"""The process of a Prefect server that lives as long as one command, however that ends.

It listens and prints its port before anything slow, so that early requests simply wait.
"""

import gc
import os
import shutil
import socket
import sys
import threading

# Nobody can look at this server, so it need not record what happens.
_SETTINGS = {
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TRIGGERS_ENABLED": "false",
    "PREFECT_SERVER_UI_ENABLED": "false",
}


def main() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    threading.Thread(target=_end_with_the_command, daemon=True).start()
    os.environ.update(_SETTINGS)
    gc.disable()

    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=True, final=True)
    gc.freeze()
    gc.enable()
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run([listener])


def _end_with_the_command() -> None:
    sys.stdin.read()
    shutil.rmtree(os.environ["PREFECT_HOME"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
