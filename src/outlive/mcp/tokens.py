"""Which bearer token stands for which identity.

Each token is a file, named by the token's digest and holding the identity. So no token is kept,
and a running server sees a new or revoked one at once.
"""

import hashlib
import os
import secrets

from outlive.model.values import check_name
from outlive.store import disk
from outlive.store.workspace import Workspace

_FOLDER = "tokens"


class AccessTokens:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def issue(self, identity: str) -> str:
        """A new token, which ends the identity's earlier one."""
        identity = check_name(identity, "the identity")
        self.revoke(identity)
        token = f"outlive_{secrets.token_urlsafe(32)}"
        path = os.path.join(self._workspace.folder(_FOLDER), _digest(token))
        disk.replace(path, identity.encode())
        return token

    def revoke(self, identity: str) -> bool:
        found = [digest for digest, name in self.issued().items() if name == identity]
        for digest in found:
            disk.remove(self._workspace.path(_FOLDER, digest))
            disk.sync(self._workspace.path(_FOLDER))
        return bool(found)

    def identity_of(self, token: str) -> str | None:
        return self._read(_digest(token))

    def issued(self) -> dict[str, str]:
        """Identities, by the digests of their tokens."""
        folder = self._workspace.path(_FOLDER)
        digests = os.listdir(folder) if os.path.isdir(folder) else []
        return {d: name for d in digests if not d.startswith(".") and (name := self._read(d))}

    def _read(self, digest: str) -> str | None:
        try:
            with open(self._workspace.path(_FOLDER, digest), encoding="utf-8") as file:
                return file.read()
        except FileNotFoundError:
            return None


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
