"""Sets up .venv in this checkout if need be, then runs one task there. Needs only Python.

python3 dev.py demo [options]     the demo
python3 dev.py test [options]     the tests; options go to pytest
python3 dev.py lint               ruff, mypy and the import rules
python3 dev.py wheel              build the wheel, install it elsewhere and run the demo from it
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent


def run(*command, cwd=ROOT):
    if status := subprocess.call([str(part) for part in command], cwd=cwd):
        sys.exit(status)


def interpreter():
    """The Python that .python-version names, if it is installed: every dependency has a wheel for it."""
    version = (ROOT / ".python-version").read_text().strip()
    if found := shutil.which(f"python{version}"):
        return found
    if sys.version_info < tuple(map(int, version.split("."))):
        sys.exit(f"mixwell needs Python {version}")
    return sys.executable


def environment(folder):
    """The folder of programs of a virtual environment, which is made if it isn't there."""
    programs = folder / ("Scripts" if os.name == "nt" else "bin")
    if not any(programs.glob("pip*")):
        run(interpreter(), "-m", "venv", folder)
    return programs


def installed(extras=""):
    """.venv with this checkout in it, installed again only when pyproject.toml has changed."""
    programs = environment(ROOT / ".venv")
    stamp = ROOT / ".venv" / f"installed{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if not stamp.exists() or stamp.read_text() != wanted:
        print("Installing into .venv ...", flush=True)
        run(programs / "python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}")
        stamp.write_text(wanted)
    return programs


def demo(*options):
    run(installed() / "mixwell", "demo", *options, cwd=Path.cwd())


def test(*options):
    run(installed("[dev]") / "pytest", "--numprocesses=auto", "--maxprocesses=8", *options)


def lint():
    programs = installed("[dev]")
    run(programs / "ruff", "check", ".")
    run(programs / "ruff", "format", "--check", ".")
    run(programs / "mypy")
    run(programs / "lint-imports")


def wheel():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(installed("[dev]") / "python", "-m", "build", "--wheel", "--outdir", folder)
        programs = environment(folder / "venv")
        run(programs / "python", "-m", "pip", "install", "--quiet", *folder.glob("*.whl"))
        run(programs / "mixwell", "demo", cwd=folder)
        if not (folder / "mixwell-demo.png").exists():
            sys.exit("the demo saved no plots")


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, lint, wheel)}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
