"""Where a server listens, and the loop that serves it."""

import socket
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn
from starlette.types import ASGIApp

from triage.errors import InputError


class PortTaken(InputError):
    """The port that was asked for cannot be listened on."""


def listen(host: str, port: int | None, public_url: str | None, usual_port: int) -> tuple[socket.socket, list[str]]:
    """A listening socket, and the origins that it answers to. The first is the one to put in links.

    Without a `port`, it takes `usual_port`, or any free one if that is in use.
    """
    try:
        address = ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        raise InputError(f'--host "{host}" is not an IP address. Give one such as 127.0.0.1.') from None
    public = urlsplit((public_url or "").lower())
    if public_url and (public.scheme != "https" or not public.netloc or public.path.strip("/") or public.query):
        raise InputError("--public-url is the proxy's https address with no path, such as https://review.example.org.")
    if not address.is_loopback and not public_url:
        raise InputError(
            f"--host {host} would send narratives over the network unencrypted. "
            "Put a TLS proxy in front, and give its address as --public-url."
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        listener = socket.create_server((str(address), usual_port if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return listen(host, 0, public_url, usual_port)
        raise PortTaken(f"Port {port} of {host} cannot be used: {error.strerror}. Choose another --port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    names = [f"[{address}]" if address.version == 6 else str(address), "localhost"]
    origins = [f"https://{public.netloc}".removesuffix(":443")] if public_url else []
    return listener, origins + [f"http://{name}:{listener.getsockname()[1]}".removesuffix(":80") for name in names]


def serve(app: ASGIApp, listener: socket.socket) -> None:
    """Until interrupted. There is no access log, as links hold tokens."""
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, server_header=False, proxy_headers=False, lifespan="off", ws="none"
    )
    uvicorn.Server(config).run([listener])
