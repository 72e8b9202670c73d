"""Starting and awaiting servers on loopback."""

import contextlib
import http.server
import socket
import subprocess
import threading
import time


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(probe, what, seconds=60):
    """The probe's first true answer. A server that is not listening yet counts as false."""
    deadline, cause = time.monotonic() + seconds, ""
    while time.monotonic() < deadline:
        try:
            if answer := probe():
                return answer
        except OSError as failure:
            cause = f": {failure}"
        time.sleep(0.05)
    raise AssertionError(f"gave up waiting for {what} after {seconds} s{cause}")


@contextlib.contextmanager
def background(command, log, **options):
    with open(log, "ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def http_server(handler):
    """Serve a BaseHTTPRequestHandler class, and give its base URL."""
    quiet = type("Quiet", (handler,), {"log_message": lambda *_: None})
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
