import hashlib
import os
import pickle

import numpy as np
import pytest
import torch

from lorentzgnn.datasets import Airport, Disease


@pytest.fixture
def mirror(shared):
    return (shared / "data/graphs").as_uri()


def test_disease_downloads_once_and_is_a_tree(tmp_path, mirror):
    dataset = Disease(tmp_path, url=mirror)
    assert (dataset[0].x.shape, dataset[0].num_edges, dataset.num_classes) == ((2665, 11), 5328, 2)
    again = Disease(tmp_path, url=(tmp_path / "nowhere").as_uri())
    assert torch.equal(again[0].x, dataset[0].x)


def test_airport_equals_its_plain_copy(tmp_path, mirror, shared):
    graph = Airport(tmp_path, url=mirror)[0]
    plain = np.load(shared / "data/graphs/airport/airport.npz")
    routes = {(a, b) for pair in plain["edges"].tolist() for a, b in (pair, pair[::-1]) if a != b}
    assert set(map(tuple, graph.edge_index.T.tolist())) == routes
    assert torch.equal(graph.x, torch.from_numpy(plain["feat"][:, :4]).float())
    assert graph.y.bincount().tolist() == [521, 1443, 999, 225]


def test_a_wrong_download_is_refused_and_not_kept(tmp_path):
    (tmp_path / "mirror/airport").mkdir(parents=True)
    (tmp_path / "mirror/airport/airport.p").write_text("<html>Sign in</html>")
    with pytest.raises(OSError, match="airport.p.*hash"):
        Airport(tmp_path / "root", url=(tmp_path / "mirror").as_uri())
    assert not list((tmp_path / "root/airport").iterdir())


def test_a_missing_download_names_its_address(tmp_path):
    with pytest.raises(OSError, match="cannot download file:.*disease_lp.edges.csv"):
        Disease(tmp_path, url=(tmp_path / "nowhere").as_uri())


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickled_code_never_runs_even_with_a_right_checksum(tmp_path, monkeypatch):
    payload = pickle.dumps(MakesFolder(tmp_path / "ran"))
    (tmp_path / "airport").mkdir()
    (tmp_path / "airport/airport.p").write_bytes(payload)
    with pytest.raises(ValueError, match="airport.p has the wrong SHA-256"):
        Airport(tmp_path)
    monkeypatch.setitem(Airport.checksums, "airport.p", hashlib.sha256(payload).hexdigest())
    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        Airport(tmp_path)
    assert not (tmp_path / "ran").exists()
