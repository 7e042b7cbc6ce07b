"""Which URLs a webhook may have. Only the operator decides where this service sends requests."""

import httpx


def objection(url: str, hosts: str) -> str | None:
    """Says why a URL may not be called, if it may not. `hosts` is COVERSET_WEBHOOK_HOSTS."""
    try:
        parsed = httpx.URL(url)  # The sender's own parser, so that both see the same host.
        host = parsed.host
    except (httpx.InvalidURL, ValueError):
        return "is not a valid URL"
    if parsed.scheme not in ("http", "https") or not host or not 0 < (parsed.port or 1) < 65_536:
        return "must be an http:// or https:// URL with a host"
    if parsed.userinfo:
        return "must not hold a user name or password; the receiver can check the signature instead"
    port = parsed.port or {"http": 80, "https": 443}[parsed.scheme]
    names = {host, parsed.raw_host.decode()} | ({f"[{host}]"} if ":" in host else set())
    spellings = names | {f"{name}:{port}" for name in names if ":" not in name or name.endswith("]")}
    if spellings.isdisjoint(entry.strip().lower() for entry in hosts.split(",")):
        return "has a host that the operator has not listed in COVERSET_WEBHOOK_HOSTS"
    return None
