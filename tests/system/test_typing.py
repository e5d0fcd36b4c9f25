import os
import shutil
import subprocess
import sys
from pathlib import Path


def test_the_public_api_has_the_types_a_caller_expects(tmp_path):
    calls = sorted(Path(__file__).parent.glob("typed_*.py"))
    command = [sys.executable, "-m", "mypy", "--strict", *calls]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_pyright_checks_the_arguments_and_results_of_tasks(tmp_path):
    calls = shutil.copy(Path(__file__).with_name("typed_tasks.py"), tmp_path)
    command = [sys.executable, "-m", "pyright", "--pythonpath", sys.executable, calls]
    offline = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks PyPI for a newer version
    done = subprocess.run(command, cwd=tmp_path, env=offline, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
