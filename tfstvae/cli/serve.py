"""`tfstvae serve`: serve an export over gRPC until interrupted."""

import argparse
import logging
import signal
import threading
from logging.handlers import MemoryHandler

from tfstvae.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", help="such as models/city, which is served as city")
    parser.add_argument("--port", type=int, default=8500, help="0 takes a free one (default: 8500)")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="any other lets others in, with no TLS or login (default: 127.0.0.1)",
    )
    parser.add_argument("--workers", type=options.count, default=2, help="requests run at once (default: 2)")
    parser.add_argument("--queue", type=int, default=32, help="requests that may wait (default: 32)")
    parser.add_argument("--max-request-mb", type=options.count, default=64, help="in MiB (default: 64)")


def run(args: argparse.Namespace) -> None:
    from tfstvae.serving.server import Server
    from tfstvae.serving.watcher import log

    # The log is held back until the server is up, so that a start that fails takes one line.
    held = MemoryHandler(capacity=1)
    log.addHandler(held)
    log.setLevel(logging.INFO)
    log.propagate = False
    with Server(
        args.folder,
        host=args.host,
        port=args.port,
        workers=args.workers,
        queue=args.queue,
        max_request_bytes=args.max_request_mb * 2**20,
    ) as server:
        held.setTarget(logging.StreamHandler())
        held.flush()
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        print(f"Serving {server.name} on {server.address}", flush=True)
        while not stop.wait(0.2):  # Python handles a signal only between waits, if another thread caught it.
            pass
    print("Stopped.")
