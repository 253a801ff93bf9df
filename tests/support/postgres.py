"""A throwaway PostgreSQL cluster, run from local binaries by an unprivileged user."""

import glob
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time

from support import missing

USER = "outlive"


def find_program(name):
    found = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or max(
        glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None
    )
    return found or missing("PostgreSQL" if name in ("initdb", "postgres") else name)


def free_port():
    """It is left in TIME_WAIT, so a server can ask for it and nobody gets it by chance."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return probe.getsockname()[1]


def unprivileged():
    """Options for Popen. PostgreSQL refuses to run as root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def private_folder():
    """Not under pytest's own folder, which only the user of the tests may enter."""
    folder = tempfile.mkdtemp(prefix="outlive-pg-")
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


class Cluster:
    """`fsync` is off unless asked for: that loses nothing short of a power cut.

    `enter` is a command that runs the server somewhere else, such as in a network namespace.
    """

    def __init__(self, enter=(), **settings):
        self.port = free_port()
        self.enter = list(enter)
        self.settings = {
            "listen_addresses": "127.0.0.1",
            "fsync": "off",
            "shared_buffers": "32MB",
            "max_connections": 200,
            "password_encryption": "scram-sha-256",  # the default only from version 14
        } | settings
        self.process = None
        self._graphs = itertools.count()

    def __enter__(self):
        initdb = find_program("initdb")
        self.folder = private_folder()
        self.data = f"{self.folder}/data"
        try:
            subprocess.run(
                [initdb, "-N", "-U", USER, "-A", "trust", "-E", "UTF8", "--no-locale", self.data],
                cwd=self.folder,
                check=True,
                capture_output=True,
                **unprivileged(),
            )
            with open(f"{self.data}/pg_hba.conf", "w") as rules:
                rules.write(f"local all all trust\nhost all {USER} samenet trust\n")
                rules.write("host all all samenet scram-sha-256\n")
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        settings = self.settings | {"port": self.port, "unix_socket_directories": self.folder}
        command = [find_program("postgres"), "-D", self.data]
        command += [f"--{name}={value}" for name, value in settings.items()]
        owner = unprivileged()
        if self.enter:  # entering takes the privilege, so it is dropped afterwards
            drop = ["setpriv", f"--reuid={owner['user']}", f"--regid={owner['group']}"]
            command, owner = [*self.enter, *drop, "--clear-groups", *command], {}
        with open(f"{self.folder}/log", "a") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdout=log, stderr=log, **owner
            )
        self.wait_until_up()

    def wait_until_up(self):
        import psycopg

        while True:
            try:
                return self.sql("SELECT 1")
            except psycopg.OperationalError:
                with open(f"{self.folder}/log") as log:
                    assert self.process.poll() is None, log.read()
                time.sleep(0.02)

    def stop(self):
        """In immediate mode, so the next start goes through crash recovery."""
        if self.process is not None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait()
            self.process = None

    def url(self, graph, *, login=USER, host="127.0.0.1", port=None):
        return f"postgresql://{login}@{host}:{port or self.port}/postgres?graph={graph}"

    def new_graph(self, port=None):
        """`port` is that of something in front of the server."""
        return self.url(f"g{next(self._graphs)}", port=port)

    def connect(self, url=None):
        """A plain connection, which sees the tables of the graph at `url`."""
        import psycopg

        schema = f"outlive_{url.rpartition('graph=')[2]}" if url else "public"
        return psycopg.connect(
            host=self.folder,
            port=self.port,
            user=USER,
            dbname="postgres",
            autocommit=True,
            options=f"-c search_path={schema}",
        )

    def sql(self, sql, url=None):
        with self.connect(url) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None
