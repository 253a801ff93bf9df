"""Keeping the store's password out of logs and results, when an agent prints its environment."""

_STARS = b"***"


def secrets_in(environment: dict[bytes, bytes]) -> dict[bytes, bytes]:
    """Each password with what stands around it. Alone, a weak one would match ordinary output."""
    found = {}
    if password := environment.get(b"PGPASSWORD"):
        found[b"PGPASSWORD=" + password] = b"PGPASSWORD=" + _STARS
    login, _, rest = environment.get(b"OUTLIVE_STORE", b"").partition(b"://")[2].rpartition(b"@")
    if password := login.partition(b":")[2]:
        found[b":%b@" % password] = b":%b@" % _STARS
    for option in rest.partition(b"?")[2].split(b"&"):
        name, _, password = option.partition(b"=")
        if name.endswith(b"password") and password:
            found[option] = name + b"=" + _STARS
    return found


class Mask:
    """For one stream. It holds back an ending that may be the start of a secret."""

    def __init__(self, secrets: dict[bytes, bytes]) -> None:
        self._secrets = secrets
        self.held = b""

    def apply(self, data: bytes) -> bytes:
        if not self._secrets:
            return data
        data = self.held + data
        for secret, stars in self._secrets.items():
            data = data.replace(secret, stars)
        starts = (s[:n] for s in self._secrets for n in range(1, len(s)))
        self.held = max(filter(data.endswith, starts), key=len, default=b"")
        return data[: len(data) - len(self.held)]
