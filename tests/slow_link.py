"""A loopback proxy that behaves like a mobile link: it is slow, it lags, and it can be cut."""

import queue
import socket
import threading
import time
from contextlib import suppress

SEGMENT_BYTES = 1400


class SlowLink:
    """Connect to `port` or `url` to reach the server on `server_port`.

    `bits_per_s` (None for no limit) and `delay_s` apply in each direction, and may be changed at any time. The link
    takes all that is written to it at once, like a modem with a very deep buffer.
    """

    def __init__(self, server_port, bits_per_s=None, delay_s=0.0):
        self.bits_per_s, self.delay_s = bits_per_s, delay_s
        self.bytes = {"up": 0, "down": 0}  # written into the link, whether or not they arrived
        self.segments = {"up": 0, "down": 0}
        self.connections = 0
        self._server_port, self._sockets = server_port, []
        self._is_cut = self._is_silent = False
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtt://127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, silently=False):
        """Loses what is on its way. Both ends see their connection close, unless it is cut `silently`."""
        self._is_cut, self._is_silent = True, silently
        if not silently:
            self._close_connections()

    def restore(self):
        if self._is_silent:  # those connections have lost bytes
            self._close_connections()
        self._is_cut = self._is_silent = False

    def close(self):
        self.cut()
        _hang_up(self._listener)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _close_connections(self):
        with self._lock:
            sockets, self._sockets = self._sockets, []
        for each in sockets:
            _hang_up(each)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    self._connect(client)
                except OSError:
                    client.close()

    def _connect(self, client):
        with self._lock:
            if self._is_cut:
                raise ConnectionRefusedError
            server = socket.create_connection(("127.0.0.1", self._server_port))
            self._sockets += [client, server]
        self.connections += 1
        for direction, source, sink in (("up", client, server), ("down", server, client)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            waiting, travelling = queue.SimpleQueue(), queue.SimpleQueue()
            threading.Thread(target=self._take, args=(direction, source, waiting), daemon=True).start()
            threading.Thread(target=self._throttle, args=(waiting, travelling, sink), daemon=True).start()
            threading.Thread(target=self._deliver, args=(travelling, sink), daemon=True).start()

    def _take(self, direction, source, waiting):
        with suppress(OSError):
            while segment := source.recv(SEGMENT_BYTES):
                self.bytes[direction] += len(segment)
                self.segments[direction] += 1
                waiting.put((time.monotonic(), segment))
        waiting.put(None)

    def _throttle(self, waiting, travelling, sink):
        free_at = 0.0
        while (item := waiting.get()) and sink.fileno() >= 0:
            taken_at, segment = item
            rate = self.bits_per_s
            free_at = max(free_at, taken_at) + (8 * len(segment) / rate if rate else 0)
            _sleep_until(free_at)
            travelling.put((free_at + self.delay_s, segment))
        travelling.put(None)

    def _deliver(self, travelling, sink):
        with suppress(OSError):
            while item := travelling.get():
                _sleep_until(item[0])
                if not self._is_silent:
                    sink.sendall(item[1])
        if not self._is_silent:
            _hang_up(sink)


def _sleep_until(moment):
    if (wait := moment - time.monotonic()) > 0:
        time.sleep(wait)


def _hang_up(link):
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)  # closing alone would not wake the thread that reads it
    link.close()
