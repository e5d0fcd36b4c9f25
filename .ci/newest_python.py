"""Install conda-forge's newest Python with micromamba, unless one as new is installed, and print its `bin` folder."""

import json
import subprocess
import sys
from pathlib import Path

from other_pythons import installed, output

FOLDER = Path(__file__).resolve().parents[1] / ".tox" / ".pythons"
CREATE = ("micromamba", "create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge")


def main() -> None:
    plan = json.loads(output(*CREATE, "--dry-run", "--json", f"--prefix={FOLDER / 'plan'}", "python"))
    version = next(package["version"] for package in plan["actions"]["LINK"] if package["name"] == "python")
    major, minor = map(int, version.split(".")[:2])
    if (major, minor) <= max(installed()):
        return
    prefix = FOLDER / f"{major}.{minor}"
    if not (prefix / "bin" / "python").exists():
        subprocess.check_call([*CREATE, f"--prefix={prefix}", f"python={version}"], stdout=sys.stderr)
    print(prefix / "bin")


if __name__ == "__main__":
    main()
