import shutil

import pytest

from lorentzgnn_hypervd.cli import main
from lorentzgnn_hypervd.data import synthetic
from tests.hypervd.helpers import TINY, Outcome, write_easy_videos

collect_ignore = ["format_1"]  # its script imports release 0.1.0


@pytest.fixture
def hypervd(capsys):
    """Runs the command in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = main([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Synthetic features in the XD-Violence layout. Tests that change them use `own_data`."""
    root = tmp_path_factory.mktemp("data")
    synthetic.generate(root, train=12, test=4, visual_dim=12, audio_dim=4)
    return root


@pytest.fixture
def own_data(data, tmp_path):
    return shutil.copytree(data, tmp_path / "data")


@pytest.fixture(scope="session")
def run(data, tmp_path_factory):
    """A finished run of 4 epochs on `data`."""
    folder = tmp_path_factory.mktemp("run")
    assert main([str(word) for word in ["train", data, "--out", folder, "--epochs", 4, *TINY]]) == 0
    return folder


@pytest.fixture(scope="session")
def xd(shared):
    return shared / "data/xd_violence"


@pytest.fixture(scope="session")
def _small_study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    write_easy_videos(folder / "data", train=6, test=6)
    words = ["train", folder / "data", "--out", folder / "run", "--epochs", 2, *TINY]
    assert main([str(word) for word in words]) == 0
    return folder


@pytest.fixture
def study(_small_study, tmp_path, monkeypatch):
    """Work in a folder with `data`, a few short synthetic videos, and `run`, 2 epochs on them."""
    monkeypatch.chdir(shutil.copytree(_small_study, tmp_path / "study"))
