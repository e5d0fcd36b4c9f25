"""Throwaway PostgreSQL and PgBouncer servers on loopback, which a test may crash, and a network that it may cut."""

import contextlib
import itertools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg

PASSWORD = "hunter2-secret"


class Missing(Exception):
    """A server's program is not installed."""


def program(name):
    """Find a server's program on the PATH, or where Debian keeps it."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"]))
    if found is None:
        raise Missing(f"{name} is not installed; on Debian, `apt-get install postgresql pgbouncer`")
    return found


def free_port():
    """Pick a port below those that the system hands to clients, so that nobody takes it while its server is down."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(12_000, 32_000)))
            return probe.getsockname()[1]


def at_port(url, port):
    """Return the URL with another port."""
    return url.replace(f":{urlsplit(url).port}/", f":{port}/")


class _Server:
    """A child process with a folder and a log of its own. Neither server runs as root."""

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tplqueue-server-"))
        self._process = None
        self._as = {"cwd": self.folder}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(self._command(), stdout=log, stderr=log, **self._as)
        deadline = time.monotonic() + 60
        while True:
            try:
                psycopg.connect(self.url(), connect_timeout=5).close()
                return
            except psycopg.OperationalError:
                assert self._process.poll() is None and time.monotonic() < deadline, self.log()
                time.sleep(0.02)

    def crash(self):
        """Kill the server and all its processes, with no chance to write anything."""
        self._process.send_signal(signal.SIGSTOP)  # so that it starts no more
        children = psutil.Process(self._process.pid).children()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.wait()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)

    def __enter__(self):
        try:
            self._prepare()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info):
        if self._process is not None:
            self._process.send_signal(self._stop_signal)
            self._process.wait()
        shutil.rmtree(self.folder)


class Postgres(_Server):
    """A new cluster. `settings` are the server's own, such as `fsync="off"`."""

    _stop_signal = signal.SIGQUIT

    def __init__(self, **settings):
        self._initdb, self._postgres = program("initdb"), program("postgres")
        super().__init__()
        self._settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""} | settings
        self._numbers = itertools.count()

    def _prepare(self):
        (self.folder / "password").write_text(PASSWORD)
        options = ["-Ddata", "-Utester", "--pwfile=password", "-Ascram-sha-256", "-EUTF8", "--no-locale", "--no-sync"]
        subprocess.run([self._initdb, *options], check=True, capture_output=True, **self._as)

    def _command(self):
        return [self._postgres, "-Ddata", *(f"--{name}={value}" for name, value in self._settings.items())]

    def execute(self, statement, database="postgres"):
        """Run a statement, and return its rows if it has any."""
        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextlib.contextmanager
    def database(self):
        """Yield the URL of an empty database."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.execute(f"DROP DATABASE {name} WITH (FORCE)")


class PgBouncer(_Server):
    """A pooler in transaction mode before a `Postgres`, with fewer server connections than it has clients."""

    _stop_signal = signal.SIGKILL

    def __init__(self, server):
        self._pgbouncer = program("pgbouncer")
        super().__init__()
        self._server = server

    def _prepare(self):
        (self.folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._server.port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n"
            f"listen_port = {self.port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )

    def _command(self):
        return [self._pgbouncer, "pgbouncer.ini"]


class Network:
    """A relay to a port on loopback."""

    def __init__(self, port):
        self.port = free_port()
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets = set()
        self._silenced = set()
        self._threads = [threading.Thread(target=self._accept)]

    def cut(self):
        """Break every open connection. New ones work."""
        for end in list(self._sockets):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """Drop whatever is sent on the open connections from now on, with no error. New ones work."""
        self._silenced |= self._sockets

    def _accept(self):
        while True:
            try:
                near, _ = self._listener.accept()
            except OSError:
                return
            self._threads.append(thread := threading.Thread(target=self._relay, args=(near,)))
            thread.start()

    def _relay(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            self._sockets |= {near, far}
            back = threading.Thread(target=self._pump, args=(far, near))
            back.start()
            self._pump(near, far)
            back.join()
            self._sockets -= {near, far}

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                if source not in self._silenced:
                    sink.sendall(data)
        if source not in self._silenced:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        self._threads[0].start()
        return self

    def __exit__(self, *exc_info):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
            self._threads[0].join()
        for thread in self._threads:
            while thread.is_alive():
                self.cut()
                thread.join(0.05)
