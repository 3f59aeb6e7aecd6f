"""Serves the labelling page on the loopback interface until the user stops it."""

import errno
import os
import signal
import socket
import sys
import threading
import warnings
import webbrowser

import uvicorn
from rasterio.errors import NotGeoreferencedWarning

from elnas.errors import ElnasError, Option
from elnas.labelling.access import AccessGuard
from elnas.labelling.endpoints import make_app
from elnas.labelling.workspace import LabelJob, open_workspace
from elnas.progress import log

HOST = "127.0.0.1"
DEFAULT_PORTS = range(8750, 8770)  # stable, since a browser keeps unsent edits by port


def serve(job: LabelJob, port: int | None = None, open_browser: bool = True) -> None:
    """Print the page's address on stdout, and serve it until Ctrl-C or SIGTERM."""
    # Readers silence this warning only for a moment, which does not work across threads.
    warnings.simplefilter("ignore", NotGeoreferencedWarning)
    with open_workspace(job) as workspace, _listen(port) as listener:
        guard = AccessGuard(make_app(workspace))
        port = listener.getsockname()[1]
        config = uvicorn.Config(
            guard,
            log_level="warning",
            access_log=False,  # it would show the token
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
        )
        server = uvicorn.Server(config)
        # Uvicorn raises a stop signal again once it has shut down, which would skip the last save.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        print(f"http://{HOST}:{port}/{guard.token}/", flush=True)
        log.info(f"Open that address. Each change is saved in {job.output}. Ctrl-C stops the page.")
        if open_browser and _has_desktop():
            address = f"http://{HOST}:{port}/{guard.ticket}"
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        else:
            guard.ticket = None
            log.info(f"From another machine, first run: ssh -L {port}:{HOST}:{port} THIS_MACHINE")
        server.run([listener])
    if counts := workspace.store.counts():
        log.info(f"{job.output} has {counts.total():,} labelled pixels of {len(counts)} classes.")


def _listen(port: int | None) -> socket.socket:
    """Listen on the given port, or else on the first free one of the default ports."""
    for candidate in [*DEFAULT_PORTS, 0] if port is None else [port]:
        try:
            return socket.create_server((HOST, candidate))
        except OSError as error:
            if error.errno not in (errno.EADDRINUSE, errno.EACCES):
                raise
    raise ElnasError(
        f"Port {port} is in use or reserved. Choose another with ", Option("port"), "."
    )


def _has_desktop() -> bool:
    """Without one, `webbrowser` would start a text browser in the terminal."""
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(os.environ.get(name) for name in variables)
