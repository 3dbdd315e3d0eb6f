"""``lorentzgnn compare``, on a synthetic tree with a tiny budget."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from lorentzgnn.cli import main
from lorentzgnn.compare import run, tuning
from lorentzgnn.compare.cells import Cell
from lorentzgnn.compare.inputs import make_problem, read_graph
from lorentzgnn.compare.store import Result
from lorentzgnn.compare.verdict import verdict
from lorentzgnn.datasets import balanced_tree, smooth_features
from lorentzgnn.io import InputError

TINY = {"trials": 2, "seeds": 3, "length": 0.02, "width": 4, "jobs": 1}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, tree = tmp_path_factory.mktemp("compare"), balanced_tree(3, 4)
    edges, labels = folder / "<i>tree.csv", folder / "labels.csv"
    edges.write_text("".join(f"{a},{b}\n" for a, b in tree.edge_index.T.tolist()))
    x = smooth_features(tree, 4).numpy()
    np.save(folder / "x.npy", np.column_stack([x, np.ones(len(x))]))
    labels.write_text("id,label\n" + "".join(f"{k},{x[k, 0] > 0}\n" for k in range(100)))
    return {"edges": edges, "features": folder / "x.npy", "labels": labels}


@pytest.fixture(scope="module")
def finished(files):
    """A comparison that was interrupted after three models."""
    out, trained, run_cell = files["edges"].parent / "out", [], tuning.run_cell
    arguments = [f"--{name}={value}" for name, value in (files | TINY).items() if name != "edges"]

    def counted(cell, *rest):
        trained.append(cell)
        if len(trained) == 4:
            raise KeyboardInterrupt
        return run_cell(cell, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "run_cell", counted)
        codes = [main(["compare", str(files["edges"]), f"--out={out}", *arguments]) for _ in "123"]
    assert codes == [130, 0, 0] and len(trained) == len(set(trained)) + 1
    return out


def test_every_task_is_run_in_every_geometry_on_equal_terms(finished):
    content = json.loads((finished / "results.json").read_text())
    cells = content["cells"]
    assert content["graph"]["delta"]["upper"] == 0 and content["graph"]["labelled"] == 100
    for task in ("distortion", "link", "node"):
        spaces = {cell["manifold"] for cell in cells if cell["task"] == task}
        assert spaces == {"lorentz", "euclidean", "sphere", "product"}
    assert {cell["model"] for cell in cells} >= {"gcn", "gat", "graphsage", "mlp"}
    assert all(cell["budget"] == cells[0]["budget"] and len(cell["scores"]) == 3 for cell in cells)
    assert all(cell["memory_mb"] > 0 for cell in cells)
    assert content["verdict"]["summary"].startswith("Hyperbolic space helps in keeping distances")


def test_the_page(finished, page):
    page.goto((finished / "report.html").as_uri())
    assert page.inner_text("h1") == "Would hyperbolic space help on <i>tree.csv?"
    assert page.inner_text("#delta") == "δ = 0"
    assert "Hyperbolic space helps" in page.inner_text("#verdict")
    assert page.locator("svg circle").count() == 22


def test_format_1_opens(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "format_1", tmp_path / "out")
    before = json.loads((stored / "results.json").read_text())
    assert run(stored / "edges.csv", stored, **TINY) == before
    assert before["verdict"]["summary"] in (stored / "report.html").read_text()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seeds": 4}, "with seeds 3, not 4"),
        ({"features": None}, "on other data"),
        ({"width": 3}, "must be even"),
        ({"seeds": 1}, "seeds must be from 2"),
        ({"labels": None, "tasks": ["node"]}, "it needs labels"),
    ],
)
def test_other_terms_are_refused_and_change_nothing(files, finished, change, cause):
    before = {path: path.read_bytes() for path in finished.iterdir()}
    with pytest.raises(InputError, match=cause):
        run(out=finished, **files | TINY | change)
    assert {path: path.read_bytes() for path in finished.iterdir()} == before


def test_a_folder_of_other_things_is_left_alone(files, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        run(out=tmp_path, **files)
    (tmp_path / "results.json").write_text("{}")
    with pytest.raises(InputError, match="not of a comparison"):
        run(out=tmp_path, **files)


def test_only_labelled_nodes_are_split_and_made_up_features_leak_no_edge(files):
    graph = read_graph(files["edges"], None, files["labels"], {})
    assert sorted(torch.cat(make_problem("node", graph, 3).split).tolist()) == list(range(100))
    problem = make_problem("link", graph, 3)
    graph.edge_index = problem.whole.edge_index
    assert torch.equal(make_problem("node", graph, 3).x, problem.whole.x)


def result(manifold, scores):
    cell = Cell("link", "graph", manifold, "hyper", 16)
    return Result(cell, "auc", scores, scores, 0, 0, [{}], {})


@pytest.mark.parametrize(
    ("hyperbolic", "summary"),
    [
        ([0.85, 0.86, 0.88], "Hyperbolic space helps in predicting links."),
        ([0.75, 0.76, 0.78], "Euclidean space is better in predicting links."),
        ([0.99, 0.70, 0.95], "There is no clear difference in predicting links."),
        ([0.802, 0.812, 0.822], "There is no clear difference in predicting links."),
    ],
)
def test_a_verdict_needs_a_lead_that_is_sure_and_worth_having(hyperbolic, summary):
    flat, sphere = result("euclidean", [0.80, 0.81, 0.82]), result("sphere", [0.95, 0.96, 0.97])
    found = verdict([result("lorentz", hyperbolic), flat, sphere])
    assert found["summary"] == summary
    assert ("Sphere HyperConv beats both" in found["contests"][0]["text"]) == (hyperbolic[0] < 0.9)
