"""The listening socket, the Host and CORS restrictions, and the uvicorn server."""

import gc
import ipaddress
import socket
import sys
from collections.abc import Sequence

import uvicorn
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware

from nmtflow.utils.errors import UserError

GIL_SWITCH_INTERVAL = 0.001
"""The seconds for which a thread that parses a long text can delay each step of the event loop."""


def bind_socket(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UserError(f"Port {port} of {host}: {cause}. Change --host or --port.") from None
    # Accepted connections inherit TCP_NODELAY. Without it, a response body is delayed by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def get_server_url(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run_server(
    app: Starlette,
    listener: socket.socket,
    allowed_hosts: Sequence[str],
    allowed_origins: Sequence[str],
) -> None:
    """Serve `app` until interrupted. There is no access log, since URLs can contain user text."""
    bound_address = listener.getsockname()[0]
    if ipaddress.ip_address(bound_address).is_loopback:
        # Check the Host header, or a web page could reach a loopback server by DNS rebinding.
        app.add_middleware(
            TrustedHostMiddleware, ["localhost", "[::1]", bound_address, *allowed_hosts]
        )
    if allowed_origins:
        app.add_middleware(CORSMiddleware, allowed_origins, ["GET", "POST"], ["*"])
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=30,
    )
    sys.setswitchinterval(GIL_SWITCH_INTERVAL)
    # A full collection that scanned the loaded models would stall every request.
    gc.freeze()
    uvicorn.Server(config).run([listener])
