"""Run a life cycle in forks that SIGKILL themselves, and print where each one died.

    python -m tests.personalize.killer WORKSPACE BUCKET [OPERATION]

Each fork dies at the first point where none has died yet, just before or just after a request that
changes or fetches something, until one gets through. With OPERATION, one fork dies after that.
"""

import os
import signal
import sys
import traceback
from pathlib import Path

from recsys.personalize import life_cycle
from recsys.personalize.aws import AwsClients
from tests.personalize.shop import Shop, order_for


def main(workspace, bucket, only=None):
    shop, service = Shop(Path(workspace), bucket), AwsClients(None)
    orders = order_for(), order_for(inference="campaign", exploration=0.3, spare=0)
    deaths = Path(workspace).with_name("deaths")
    deaths.touch()

    def remember(params, context, **_):
        named = ("name", "jobName", "Key", "schemaArn", "datasetArn")
        context["subject"] = next((params[name] for name in named if name in params), "")

    def die(event_name, model, context, **_):
        point = f"{event_name.split('-')[0]} {model.name} {context['subject']}\n"
        wanted = point.startswith(f"after {only} ") or not only
        looks = model.name.startswith(("Describe", "List", "Head"))
        if wanted and not looks and point not in deaths.read_text():
            with deaths.open("a") as file:
                file.write(point)
            os.kill(os.getpid(), signal.SIGKILL)

    for client in (service.control, service.runtime, service.s3):
        client.meta.events.register("before-parameter-build", remember)
        client.meta.events.register("before-call", die)
        client.meta.events.register("after-call", die)
    life_cycle.AwsClients = lambda region: service
    while (status := in_a_fork(lambda: shop.buy(*orders))) == -signal.SIGKILL and not only:
        pass
    print(deaths.read_text(), end="")
    return status != (-signal.SIGKILL if only else 0)


def in_a_fork(work):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        work()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
