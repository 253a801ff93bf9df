"""The system's Firefox, driven through Marionette, since Playwright needs a newer one."""

import json
import shutil
import socket
import subprocess
from contextlib import contextmanager

from support import missing, wait_until

ENTER = "\ue007"

_PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,  # so it reaches nothing but the address that it is given
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


class Firefox:
    def __init__(self, wire):
        self._wire = wire
        self._receive()  # its greeting
        self._call("NewSession", timeouts={"implicit": 30_000})

    def visit(self, url):
        self._call("Navigate", url=url)

    def click(self, selector):
        self._call("ElementClick", id=self._find(selector))

    def type(self, selector, keys):
        self._call("ElementSendKeys", id=self._find(selector), text=keys)

    def style(self, selector, name):
        return self._call("GetElementCSSValue", id=self._find(selector), propertyName=name)["value"]

    def wait_for(self, selector, *texts):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        look = {"script": script, "args": [selector]}
        wait_until(lambda: self._call("ExecuteScript", **look)["value"] == list(texts))

    def _find(self, selector):
        (id_,) = self._call("FindElement", using="css selector", value=selector)["value"].values()
        return id_

    def _call(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._wire.write(b"%d:%s" % (len(message), message))
        self._wire.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def _receive(self):
        length = b""
        while (digit := self._wire.read(1)).isdigit():
            length += digit
        return json.loads(self._wire.read(int(length)))


@contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in _PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            noted = profile / "MarionetteActivePort"
            port = int(wait_until(lambda: noted.exists() and noted.read_text(), 90))
            with (
                socket.create_connection(("127.0.0.1", port)) as peer,
                peer.makefile("rwb") as wire,
            ):
                yield Firefox(wire)
        finally:
            process.terminate()
