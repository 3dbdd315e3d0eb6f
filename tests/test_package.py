import configparser
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_import_is_light_and_silent():
    code = "import sys, lorentzgnn; print({'torch_geometric', 'matplotlib'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-Wd", "-c", code], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("set()", "")


def test_every_package_is_shipped():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = {p.parent.relative_to(ROOT) for p in (ROOT / "lorentzgnn").rglob("__init__.py")}
    assert {".".join(f.parts) for f in folders} <= set(setup["options"]["packages"].split())
