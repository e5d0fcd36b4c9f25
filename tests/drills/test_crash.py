import re

import pytest

from tests.conftest import skipping_if_missing
from tests.drills.crash import main
from tests.servers import program


def drill(capsys, *arguments):
    status = main(["--lanes=10", "--seed=1", *arguments])
    output = capsys.readouterr().out
    assert status == 0, output
    return {name: int(n.replace(",", "")) for name, n in re.findall(r"^(.+?) +([\d,]+)$", output, flags=re.MULTILINE)}


def test_a_short_drill_with_every_fault_breaks_no_guarantee(capsys):
    with skipping_if_missing():
        program("postgres")
    figures = drill(capsys, "--kills=2", "--freezes=1", "--cuts=1", "--silences=1", "--crashes=1")
    assert (figures["faults: kill"], figures["server recoveries"], figures["lanes"]) == (2, 1, 10)
    assert figures["jobs"] > 2 * 240


def test_a_short_drill_across_a_network_breaks_no_guarantee(capsys):
    with skipping_if_missing():
        program("postgres")
    faults = ["--kills=1", "--freezes=0", "--cuts=1", "--silences=0", "--crashes=0"]
    assert drill(capsys, "--delay=2", "--workers=2", *faults)["jobs"] > 2 * 80


def test_a_short_drill_on_sqlite_breaks_no_guarantee(capsys, tmp_path):
    figures = drill(capsys, f"--cache=sqlite:///{tmp_path / 'jobs.db'}", "--workers=2", "--kills=3", "--freezes=0")
    assert figures["faults: kill"] == 3
    assert figures["jobs"] > 2 * 120
    assert min(figures["backups in workers"], figures["backups in the producer"]) >= 3


@pytest.mark.parametrize("option", ["--crashes", "--delay"])
def test_a_server_that_is_not_the_drills_own_is_never_crashed_or_delayed(capsys, tmp_path, option):
    with pytest.raises(SystemExit):
        main([f"--cache=sqlite:///{tmp_path / 'jobs.db'}", f"{option}=1"])
    assert f"{option} needs the drill's own server" in capsys.readouterr().err
