import ast
import configparser
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LIBRARY, EXAMPLE = ROOT / "lorentzgnn", ROOT / "examples" / "hypervd"


def test_the_import_is_light_and_silent():
    code = "import sys; from lorentzgnn import Lorentz; "
    code += "print({'torch_geometric', 'matplotlib'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-Wd", "-c", code], capture_output=True, text=True)
    assert (result.stdout.strip(), result.stderr) == ("set()", "")


def test_every_package_is_shipped():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    found = set()
    for folder, name in ((LIBRARY, "lorentzgnn"), (EXAMPLE, "lorentzgnn_hypervd")):
        packages = (path.parent.relative_to(folder) for path in folder.rglob("__init__.py"))
        found |= {".".join([name, *package.parts]) for package in packages}
    assert found == set(setup["options"]["packages"].split())


def imported_packages(path):
    """The library's packages that a module names in its relative imports."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and path.parents[node.level - 1 :][:1] == (LIBRARY,):
            yield from [node.module.split(".")[0]] if node.module else (a.name for a in node.names)


def test_a_package_imports_only_those_before_it():
    order = ["geometry", "backends", "ops", "manifolds", "graphs", "nn", "models"]
    for k, package in enumerate(order):
        used = {x for path in (LIBRARY / package).rglob("*.py") for x in imported_packages(path)}
        assert used <= set(order[:k]) and bool(used) == (k > 1), package


def test_torchs_private_names_are_in_one_file():
    private = re.compile(r"torch(\.\w+)*\._[a-zA-Z]|from torch\S* import _|\._(version|values)\b")
    sources = [*LIBRARY.rglob("*.py"), *EXAMPLE.rglob("*.py")]
    users = [path.name for path in sources if private.search(path.read_text(encoding="utf-8"))]
    assert users == ["_compat.py"]
