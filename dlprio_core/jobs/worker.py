"""The worker process. It reads one job per line, and answers in lines of JSON."""

import json
import os
import queue
import sys
import threading
import time
import traceback
from typing import Any

from dlprio_core.core.errors import DlprioError, describe, explain, mends_of
from dlprio_core.core.progress import Phase
from dlprio_core.jobs.kinds import job_kinds
from dlprio_core.session import Session

REPORT_SECONDS = 0.2


class Interrupted(BaseException):
    """Another job goes first. As at Ctrl-C, resumable work saves itself on the way out."""


def _listen(orders: "queue.Queue[dict[str, Any]]", stop: threading.Event, descriptor: int) -> None:
    with os.fdopen(descriptor, encoding="utf-8") as pipe:
        for message in map(json.loads, pipe):
            if "interrupt" in message:
                stop.set()
            else:
                orders.put(message)
    os._exit(0)  # the server has gone, perhaps killed, and nothing may outlive it


def main() -> None:
    # Keep the pipes to ourselves: a user's model may print, or read.
    replies, incoming = os.fdopen(os.dup(1), "w", buffering=1), os.dup(0)
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if hasattr(os, "nice"):
        os.nice(int(sys.argv[1]))
    orders: queue.Queue[dict[str, Any]] = queue.Queue()
    stop, last = threading.Event(), (("", Phase.COMPUTING), 0.0)
    threading.Thread(target=_listen, args=(orders, stop, incoming), daemon=True).start()

    def progress(step: str, done: int, total: int, phase: Phase = Phase.COMPUTING) -> None:
        nonlocal last
        if stop.is_set():
            raise Interrupted
        if (step, phase) != last[0] or time.monotonic() - last[1] > REPORT_SECONDS:
            last = ((step, phase), time.monotonic())
            print(json.dumps({"progress": [step, done, total, phase]}), file=replies)

    while True:
        order, error = orders.get(), None
        try:
            session = Session(order["folder"], progress, order["device"])
            job_kinds()[order["job"]].run(session, **order["with"])
        except Interrupted:
            error = "Interrupted."
        except (DlprioError, OSError) as mistake:
            error = explain(mistake)
        except Exception as fault:
            traceback.print_exc()
            error = (
                f"dlprio met an unexpected error ({describe(fault)}). The server's log has more."
            )
        reply = {"finished": True, "error": error, "mends": mends_of(error)}
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    main()
