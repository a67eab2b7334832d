"""Turns Ctrl-C and SIGTERM into the `stop` event that the long-running functions in `app` take."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop
