"""Run every kind of work through kills, freezes, rogue jobs, cut connections and server crashes, and audit it all."""

import argparse
import contextlib
import math
import random
import shutil
import sys
import tempfile
import uuid
from pathlib import Path

from tests.benchmarks.workflows import load_workflow, load_workflows
from tests.delay import Delay
from tests.drills.audit import audit_server
from tests.drills.crew import FAULTS, NEED_A_SERVER, Crew
from tests.drills.drill import Drill
from tests.drills.jobs import SHORT, SLOTS
from tests.drills.lives import Lives
from tests.drills.loads import Graphs, Lanes, LimitedJobs, Producer, random_workflow
from tests.drills.rogues import ROGUES, Rogues
from tests.servers import Missing, Network, Postgres, at_port
from tests.system.fleet import Fleet
from tplqueue import CacheError, Client

_SHOWN = 20
_MEAN_JOB = 0.06  # seconds, in a random graph


def count(text):
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser():
    parser = argparse.ArgumentParser("python -m tests.drills.crash", description=__doc__)
    parser.add_argument("--cache", metavar="URL", help="no server faults, on this; default: a throwaway PostgreSQL")
    parser.add_argument("--workflows", metavar="FILE_OR_FOLDER", type=Path, help="default: a random graph")
    parser.add_argument("--workers", type=positive, default=4)
    parser.add_argument("--delay", metavar="MS", type=count, default=0, help="added to each of a worker's round trips")
    parser.add_argument("--lanes", type=positive, default=100)
    parser.add_argument("--gap", metavar="MS", type=positive, default=150, help="of work for each slot between faults")
    for fault, (flag, default) in (FAULTS | ROGUES).items():
        parser.add_argument(flag, dest=fault, metavar="N", type=count, help=f"default: {default}")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="for the loads and the faults")
    return parser


def _faults(options, chance):
    faults = []
    for fault, (flag, default) in (FAULTS | ROGUES).items():
        given = getattr(options, fault)
        if options.cache is None or fault not in NEED_A_SERVER:
            faults += [fault] * (default if given is None else given)
        elif given:
            raise ValueError(f"{flag} needs the drill's own server, so it cannot go with --cache")
    if not faults:
        raise ValueError("a drill needs at least one fault")
    return chance.sample(faults, len(faults))


def _workflows(path, chance, slot_seconds):
    if path is None:
        return [random_workflow(chance, math.ceil(slot_seconds / _MEAN_JOB))]
    return load_workflows(path) if path.is_dir() else [load_workflow(path)]


def _set_up(hold, options, folder, workflows, slot_seconds):
    """Return the drill and its server, if it has one. `hold` enters what has to be closed afterwards."""
    if options.cache and options.delay:
        raise ValueError("--delay needs the drill's own server, so it cannot go with --cache")
    server = None if options.cache else hold(Postgres(fsync="on"))
    url = options.cache or server.url()
    own = server and hold(Network(server.port))
    far = hold(Delay(server.port, options.delay / 1000)) if options.delay else server
    networks = [far and hold(Network(far.port)) for _ in range(options.workers)]
    # A queue of its own, so that the drill touches nothing else in the cache.
    fleet = hold(Fleet(url, folder, queue=f"drill-{uuid.uuid4().hex[:8]}"))
    fleet.client.now()
    producer = Producer(hold(Client(at_port(url, own.port) if own else url, fleet.client.queue)))
    shortest = 0 if options.workflows else SHORT
    graphs = Graphs(producer, fleet.journal, workflows, slot_seconds, shortest)
    lanes = Lanes(producer, random.Random(options.seed), options.lanes, graphs)
    limited = LimitedJobs(producer, random.Random(options.seed), graphs)
    lives = Lives(producer, random.Random(options.seed), fleet, graphs)
    crew = Crew(fleet, random.Random(options.seed), networks, server, own)
    return Drill(fleet, crew, producer, graphs, lanes, limited, lives, Rogues(producer)), server


def main(arguments=None):
    parser = _parser()
    options = parser.parse_args(arguments)
    chance = random.Random(options.seed)
    folder = Path(tempfile.mkdtemp(prefix="tplqueue-drill-"))
    with contextlib.ExitStack() as stack:
        try:
            faults = _faults(options, chance)
            slot_seconds = len(faults) * options.gap / 1000 * options.workers * SLOTS
            workflows = _workflows(options.workflows, chance, slot_seconds)
            drill, server = _set_up(stack.enter_context, options, folder, workflows, slot_seconds)
        except (CacheError, Missing, OSError, ValueError) as error:
            shutil.rmtree(folder)
            parser.error(str(error))
        names = ", ".join(workflow.name for workflow in workflows)
        print(f"seed {options.seed}: {names} on {options.workers} workers", flush=True)
        report = drill.run(faults, chance)
        log = server.log() if server else ""
    (folder / "server.log").write_text(log)
    violations = [*report.violations, *audit_server(log)]
    recoveries = {"server recoveries": log.count("automatic recovery in progress")}
    for name, figure in (report.figures | recoveries | {"violations": len(violations)}).items():
        print(f"{name:32}{figure:>8,}")
    if violations:
        print(*violations[:_SHOWN], f"The journal and the logs are in {folder}", sep="\n")
        return 1
    shutil.rmtree(folder)
    return 0


if __name__ == "__main__":
    sys.exit(main())
