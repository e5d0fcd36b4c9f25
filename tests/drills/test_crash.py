import re

import pytest

from tests.conftest import skipping_if_missing
from tests.drills.crash import main
from tests.drills.crew import FAULTS
from tests.drills.rogues import ROGUES
from tests.servers import program


def drill(capsys, *arguments, others):
    """Deal each fault that the arguments do not name `others` times."""
    defaults = [f"{flag}={others}" for flag, _ in (FAULTS | ROGUES).values()]
    status = main(["--lanes=10", "--seed=1", *defaults, *arguments])
    output = capsys.readouterr().out
    assert status == 0, output
    return {name: int(n.replace(",", "")) for name, n in re.findall(r"^(.+?) +([\d,]+)$", output, flags=re.MULTILINE)}


@pytest.mark.timeout(400)
def test_a_short_drill_with_every_fault_across_a_network_breaks_no_guarantee(capsys):
    with skipping_if_missing():
        program("postgres")
    figures = drill(capsys, "--delay=2", "--workers=3", "--gap=40", others=1)
    assert sum(count for name, count in figures.items() if name.startswith("faults: ")) == len(FAULTS | ROGUES)
    assert (figures["server recoveries"], figures["lanes"]) == (1, 10)
    assert figures["jobs"] > 2 * 100
    kinds = "deaths of supervised processes", "starts under limits", "runs expired", "runs replaced", "follow-ups"
    assert all(figures[kind] for kind in kinds), figures


def test_a_short_drill_on_sqlite_breaks_no_guarantee(capsys, tmp_path):
    cache = f"--cache=sqlite:///{tmp_path / 'jobs.db'}"
    figures = drill(capsys, cache, "--workers=2", "--kills=2", "--process-kills=1", others=0)
    assert (figures["faults: kill"], figures["faults: kill process"]) == (2, 1)
    assert figures["jobs"] > 2 * 60
    assert min(figures["backups in workers"], figures["backups in the producer"]) >= 3


@pytest.mark.parametrize("option", ["--crashes", "--delay"])
def test_a_server_that_is_not_the_drills_own_is_never_crashed_or_delayed(capsys, tmp_path, option):
    with pytest.raises(SystemExit):
        main([f"--cache=sqlite:///{tmp_path / 'jobs.db'}", f"{option}=1"])
    assert f"{option} needs the drill's own server" in capsys.readouterr().err
