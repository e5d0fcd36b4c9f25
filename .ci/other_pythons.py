"""Run tox's quick environment on each supported CPython that is installed, except the one that runs `full`.

Those between the oldest and the newest run only core's tests.

A fixed list with `skip_missing_interpreters` would not do: a skipped environment leaves a folder that fails the
next run, and a pyenv version that is not selected would be skipped though it is there.
"""

import json
import os
import shutil
import subprocess
import sys

OLDEST = (3, 11)


def main() -> int:
    versions = sorted(version for version in installed() if version >= OLDEST)
    others = [version for version in versions if version != sys.version_info[:2]]
    if not others:
        print("No other supported Python is installed.")
    failed = False
    for version in others:
        tests = sys.argv[1:] or ([] if version in (versions[0], versions[-1]) else ["tests/core"])
        posargs = ["--", *tests] if tests else []  # a bare "--" would drop the default folders
        name = f"py{version[0]}{version[1]}"
        failed |= subprocess.call([sys.executable, "-m", "tox", "run", "-e", name, *posargs]) != 0
    return int(failed)


def installed() -> set[tuple[int, int]]:
    """Return the versions of CPython that are installed, and let the processes that we start find them all."""
    if shutil.which("pyenv"):  # a shim works only while its version is selected
        os.environ["PYENV_VERSION"] = ":".join(output("pyenv", "versions", "--bare").split())
    pythons = json.loads(output("uv", "python", "list", "--quiet", "--only-installed", "--output-format=json"))
    return {
        (python["version_parts"]["major"], python["version_parts"]["minor"])
        for python in pythons
        if python["implementation"] == "cpython"
        and python["variant"] == "default"
        and python["version"].replace(".", "").isdigit()  # not a pre-release, which may lack wheels
    }


def output(*command: str) -> str:
    return subprocess.check_output(command, text=True)


if __name__ == "__main__":
    sys.exit(main())
