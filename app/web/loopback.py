"""Refuses requests from other machines and other sites, for a service that has no admin key."""

from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from urllib.parse import urlsplit

from starlette.types import Scope

from app.errors import Refusal

_FORWARDING = (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-real-ip", b"via")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return ((isinstance(address, IPv6Address) and address.ipv4_mapped) or address).is_loopback


def _names_loopback(authority: bytes) -> bool:
    try:
        return b"@" not in authority and is_loopback(urlsplit(f"//{authority.decode()}").hostname or "")
    except ValueError:
        return False


def turn_away(scope: Scope, headers: Mapping[bytes, bytes]) -> Refusal | None:
    host = headers.get(b"host", b"")
    is_local = scope.get("client") and is_loopback(scope["client"][0])
    if not is_local or any(name in headers for name in _FORWARDING):
        reason = "comes from another machine or through a proxy"
    # Any web page can reach a loopback port: directly, which sets Origin, or by pointing its own name there.
    elif not _names_loopback(host):
        reason = "names a Host that is not this machine"
    elif headers.get(b"origin", b"http://" + host) != b"http://" + host:
        reason = "comes from another site's page"
    else:
        return None
    return Refusal("forbidden", f"This request {reason}. To serve others, set COVERSET_ADMIN_KEY.")
