"""Fetching images from addresses that strangers wrote: bounded in time, size and reach."""

import http.client
import ipaddress
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from urllib.parse import quote, urljoin, urlsplit
from weakref import WeakValueDictionary

from facegraph import __version__
from facegraph.errors import FaceGraphError

MOST_REDIRECTS = 5
PER_SERVER = 6  # connections at a time, as in a browser
LONGEST_WAIT = 60.0  # seconds of Retry-After that are waited for; beyond it the row fails
FIRST_WAIT = 0.5  # seconds before a retry without Retry-After, doubled each time
REDIRECTS = (301, 302, 303, 307, 308)
PASSING = (408, 425, 429, 500, 502, 503, 504)
NAT64 = ipaddress.ip_network("64:ff9b::/96")
UNICAST = ipaddress.ip_network("2000::/3")

_not_before: dict[str, float] = {}  # by host: Retry-After holds back every thread of the process
_connections: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_registry = threading.Lock()
_tls = cache(ssl.create_default_context)


class _Passing(Exception):
    """A failure that another try may cure."""


def is_public(address: str) -> bool:
    """Whether an IP address is on the open internet, also when IPv6 wraps an IPv4 one."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        inner = ipaddress.IPv4Address(ip.packed[-4:]) if ip in NAT64 else ip.ipv4_mapped
        if inner := inner or ip.sixtofour:
            return is_public(str(inner))
        return ip in UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and ip.packed[:3] != b"\xc0\0\0"


def retry_after(value: str | None) -> float | None:
    """A Retry-After header, which holds seconds or a date, as seconds from now."""
    if value is None:
        return None
    if value.strip().isdecimal():
        return float(value)
    try:
        date = parsedate_to_datetime(value)
        return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None


@dataclass(frozen=True)
class Downloads:
    """Images by URL. No proxy, cookie or credential is used."""

    timeout: float = 30.0  # seconds for one try, from connecting to the last byte
    max_bytes: int = 20 << 20
    retries: int = 2
    allow_private: bool = False

    def read(self, path: str) -> bytes:
        for attempt in range(self.retries + 1):
            try:
                return self._follow(path.strip())
            except _Passing as error:
                cause = str(error)
            if attempt < self.retries:
                time.sleep(min(FIRST_WAIT * 2**attempt, LONGEST_WAIT))
        raise FaceGraphError(f"download failed after {self.retries + 1} tries: {cause}")

    def _follow(self, url: str) -> bytes:
        left = self.timeout
        try:
            for _ in range(MOST_REDIRECTS + 1):
                with _turn(urlsplit(url).netloc):
                    started = time.monotonic()
                    if isinstance(answer := self._get(url, started + left), bytes):
                        return answer
                url, left = urljoin(url, answer), left - (time.monotonic() - started)
            raise FaceGraphError(f"more than {MOST_REDIRECTS} redirects")
        except ssl.SSLCertVerificationError as error:
            raise FaceGraphError(f"download failed: {error.verify_message}") from None
        except (ValueError, http.client.InvalidURL) as error:  # a FaceGraphError is one too
            raise FaceGraphError(f"download failed: {error}") from None
        except (OSError, http.client.HTTPException) as error:
            raise _Passing(str(error)[:200] or type(error).__name__) from None

    def _connect(self, host: str, port: int, deadline: float) -> socket.socket:
        """Connects to the very addresses that were checked, so a name cannot change in between."""
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except socket.gaierror as error:
            if error.errno == socket.EAI_AGAIN:
                raise
            raise FaceGraphError(f"there is no host named {host}") from None
        addresses = [str(entry[4][0]) for entry in found]
        if not (self.allow_private or all(map(is_public, addresses))):
            raise FaceGraphError(f"{host} is not a public address (see --allow-private)")
        for tried, address in enumerate(addresses[:-1]):
            with suppress(OSError):
                share = (deadline - time.monotonic()) / (len(addresses) - tried)
                return socket.create_connection((address, port), max(share, 0.001))
        return socket.create_connection((addresses[-1], port), _left(deadline))

    def _get(self, url: str, deadline: float) -> bytes | str:
        """The body, or the address that the server redirects to."""
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise FaceGraphError("it is not an http or https address")
        secure, host = parts.scheme == "https", parts.hostname.encode("idna").decode()
        port = parts.port or (443 if secure else 80)
        connection = http.client.HTTPConnection(host, port)
        connection.default_port = 443 if secure else 80
        with ExitStack() as stack:
            stream = stack.enter_context(self._connect(host, port, deadline))
            stream.settimeout(_left(deadline))
            # A socket's timeout restarts with every byte, so a timer ends a server's slow drip.
            watchdog = threading.Timer(_left(deadline), _cut, [stack.enter_context(stream.dup())])
            watchdog.start()
            stack.callback(watchdog.cancel)
            try:
                if secure:
                    stream = stack.enter_context(_tls().wrap_socket(stream, server_hostname=host))
                connection.sock = stream
                target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
                headers = {"User-Agent": f"facegraph/{__version__}", "Connection": "close"}
                connection.request("GET", quote(target, "%/:=&?~+!$,;'@()*[]"), headers=headers)
                return self._body(stack.enter_context(connection.getresponse()), parts.netloc)
            finally:
                if time.monotonic() >= deadline:  # whatever came was cut short
                    raise TimeoutError(f"it took over {self.timeout:g} s")

    def _body(self, response: http.client.HTTPResponse, server: str) -> bytes | str:
        if response.status in REDIRECTS and (location := response.getheader("Location")):
            return quote(location, "%/:=&?#~+!$,;'@()*[]", "latin-1")  # as http.client decoded it
        if response.status in PASSING:
            if (wait := retry_after(response.getheader("Retry-After"))) is not None:
                _not_before[server] = max(_not_before.get(server, 0), time.monotonic() + wait)
            raise _Passing(f"HTTP {response.status}")
        if response.status != 200:
            raise FaceGraphError(f"HTTP {response.status}")
        declared = response.length or 0
        body = b"" if declared > self.max_bytes else response.read(self.max_bytes + 1)
        if max(declared, len(body)) > self.max_bytes:
            raise FaceGraphError(f"it is over the limit of {self.max_bytes / 2**20:g} MiB")
        if len(body) < declared:
            raise _Passing("the server hung up early")
        return body


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0.001)


def _cut(stream: socket.socket) -> None:
    with suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)


@contextmanager
def _turn(server: str) -> Iterator[None]:
    """Waits until the server has a free connection and any pause that it asked for is over."""
    with _registry:
        connections = _connections.setdefault(server, threading.Semaphore(PER_SERVER))
    with connections:
        give_up = time.monotonic() + LONGEST_WAIT
        while (wait := (until := _not_before.get(server, 0)) - time.monotonic()) > 0:
            if until > give_up:
                raise FaceGraphError(f"the server wants a pause of {wait:.0f} s: run again later")
            time.sleep(wait)
        yield
