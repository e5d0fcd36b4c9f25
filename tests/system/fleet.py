"""Real worker processes on one cache, for tests and drills."""

import contextlib
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from tests.system.journal import Journal
from tplqueue import Client, Kernel

ROOT = Path(__file__).parents[2]
COMMAND = (sys.executable, "-m", "tplqueue_adapters.cli")
PATIENCE = 60
_READY = "working on the queue"


def wait_until(condition, patience=PATIENCE):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition at line {condition.__code__.co_firstlineno} never came true")
        time.sleep(0.01)
    return value


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Process(subprocess.Popen):
    """A process whose output goes to a file."""

    def __init__(self, arguments, log_path, **options):
        self._log_path = log_path
        with log_path.open("ab") as log:
            super().__init__(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)

    @property
    def log(self):
        return self._log_path.read_text(encoding="utf-8", errors="replace")

    def wait_for_log(self, text):
        wait_until(lambda: self.poll() is not None or text in self.log)
        assert text in self.log, self.log
        return self

    def is_ready(self):
        return _READY in self.log

    def ready(self):
        return self.wait_for_log(_READY)

    @property
    def worker_pids(self):
        """The ids of the processes that a `tplqueue worker` has run jobs in, oldest first."""
        return [int(pid) for pid in re.findall(r"process (\d+) has started$", self.log, flags=re.MULTILINE)]

    @property
    def worker_pid(self):
        """The newest of them."""
        return wait_until(lambda: self.worker_pids)[-1]

    def signal_all(self, number):
        """Signal the process and its children, as happens to a whole machine or container."""
        os.killpg(self.pid, number)

    def exit_status(self):
        return self.wait(PATIENCE)

    def crash(self):
        """Kill it, and wait until the processes of a `tplqueue worker` have followed."""
        children = psutil.Process(self.pid).children() if self.poll() is None else []
        self.kill()
        self.wait()
        wait_until(lambda: not any(is_alive(child.pid) for child in children if child.pid in self.worker_pids))


class Fleet:
    """Starts processes in `folder`, where they share a journal, and kills those that are left at the end."""

    def __init__(self, cache_url, folder, *, modules=("tests.system.fleet_jobs",), queue="default"):
        scheme, _, path = cache_url.partition(":///")
        # A relative path must mean the same file to the workers, which run in `folder`.
        self.cache_url = f"sqlite:///{Path(path).absolute()}" if scheme == "sqlite" else cache_url
        self.folder = folder
        self.modules = modules
        self.client = Client(cache_url, queue)
        self.journal = Journal(folder)
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        for process in self.processes:
            process.crash()
        self.client.close()

    def spawn(self, *arguments):
        """Start any program, with the cache in its environment. It leads a process group, as under a shell."""
        path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
        env = os.environ | {"TPLQUEUE_CACHE": self.cache_url, "PYTHONPATH": path}
        log_path = self.folder / f"process-{len(self.processes)}.log"
        self.processes.append(Process(arguments, log_path, cwd=self.folder, env=env, process_group=0))
        return self.processes[-1]

    def start(self, *modules, **options):
        """Start a worker. `lease=1, until_empty=True` stands for `--lease=1 --until-empty`."""
        flags = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}") for name, value in options.items()
        ]
        return self.spawn(*COMMAND, "worker", *(modules or self.modules), f"--queue={self.client.queue}", *flags)

    def drain(self, *modules, **options):
        """Run a worker until the queue is empty."""
        worker = self.start(*modules, until_empty=True, **options)
        assert worker.exit_status() == 0, worker.log
        return worker

    def open_gate(self, name):
        (self.folder / name).touch()

    def freeze(self, worker, run_id):
        """SIGSTOP a worker's process when it has no lock on a run, since that would hold up the others too."""
        process = psutil.Process(worker.worker_pid)
        cache = Kernel().cache(self.cache_url)
        cache.open(create=False)

        def lock_the_run():
            with cache.transaction() as transaction:
                transaction.get([(run_id, 0)], lock=True)

        with ThreadPoolExecutor(1) as thread:
            while True:
                process.suspend()
                wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
                if wait([probe := thread.submit(lock_the_run)], timeout=2).done:
                    break
                process.resume()
                probe.result()
        cache.close()
        probe.result()
