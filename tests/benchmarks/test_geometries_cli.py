import json
import shutil

import pytest

from benchmarks.geometry import cli
from benchmarks.geometry.page import update_page
from benchmarks.geometry.plan import full_plan
from lorentzgnn.compare import tuning
from lorentzgnn.compare.space import search_version
from lorentzgnn.compare.store import read_results
from lorentzgnn.compare.tuning import Budget

TREE, GRID = "distortion/synthetic-tree/*", "distortion/synthetic-grid/*"


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(cli, "QUICK", Budget(trials=2, seeds=2, length=0.1))
    monkeypatch.chdir(tmp_path)

    def run_and_read(*arguments):
        cli.main([*arguments, "--out", "out"])
        return capsys.readouterr().out

    return run_and_read


@pytest.fixture
def refusal(run, capsys):
    def run_and_fail(*arguments):
        with pytest.raises(SystemExit, match="1"):
            run(*arguments)
        return capsys.readouterr().err

    return run_and_fail


def winners(output):
    rows = output.split("### Winners")[1].splitlines()
    return [row.split("|")[-3].strip() for row in rows if row.startswith("| Embedding")]


def test_a_run_resumes_and_each_geometry_wins_its_own_graph(run, tmp_path):
    assert winners(run("--only", TREE)) == ["hyperbolic"]
    before = json.loads((tmp_path / "out/results.json").read_text())
    output = run("--only", TREE, GRID)
    assert winners(output) == ["Euclidean", "hyperbolic"]
    assert "'distortion/synthetic-tree" not in output
    after = json.loads((tmp_path / "out/results.json").read_text())
    assert (after[:2], len(after)) == (before, 4)
    assert after[0].keys() >= {"task", "dataset", "manifold", "model", "width", "metric", "scores"}
    saved = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert saved == ["embeddings.png", "results.json", "scores.png"]


def test_stored_cells_get_no_rivals_from_another_search_space(run, refusal, tmp_path, monkeypatch):
    run("--only", "distortion/synthetic-tree/lorentz/*")
    path = tmp_path / "out/results.json"
    (record,) = json.loads(path.read_text())
    del record["search_version"]  # the first release did not store it
    path.write_text(json.dumps([record]))
    for module in (cli, tuning):
        monkeypatch.setattr(module, "search_version", lambda task: 2)
    assert "another search space" in refusal("--only", TREE)
    assert winners(run("--only", GRID)) == ["Euclidean"]
    assert [r.search_version for r in read_results(path.parent).values()] == [1, 2, 2]
    assert str(record["scores"]) in run("--repeat", "distortion/synthetic-tree/lorentz/embedding/2")


def test_a_cell_repeats_exactly_from_its_stored_settings(run):
    cell = "link/synthetic-large-tree/lorentz/hyper/2"
    run("--only", cell)
    stored, repeated = (line.split(":")[1] for line in run("--repeat", cell).splitlines()[1:])
    assert stored == repeated


def test_an_edge_list_gets_delta_and_a_winner_at_each_width(run, refusal, tmp_path):
    edges = tmp_path / r"$\my|tree$.csv"
    edges.write_text("".join(f"{(child - 1) // 3};{child}\n" for child in range(1, 40)) + "90;91")
    output = run(str(edges), "--widths", "2", "3")
    assert "42 nodes, 40 edges, Gromov δ = 0" in output
    assert "between 40 nodes of the largest component" in output
    assert r"\$\\my\|tree\$.csv" in output
    assert winners(output) == ["hyperbolic"] * 2
    edges.write_text("0;1\n1;2\n")
    assert "another --out" in refusal(str(edges))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.txt"], "absent.txt"),
        (["absent.txt", "--widths", "0"], "--widths"),
        (["--only", "nothing"], "matches no cell"),
        (["--repeat", "link/cora"], "holds no results"),
        (["--full", "--only", "*/phylogeny/*"], "phylo_tree.edges"),
    ],
)
def test_bad_arguments_get_one_clear_line(refusal, arguments, cause):
    assert cause in refusal(*arguments)


@pytest.mark.parametrize("content", ['[{"format": 99}]', '{"mine": 1}', "[{"])
def test_foreign_results_are_left_alone(refusal, tmp_path, content):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.json").write_text(content)
    assert "results.json: not the results of a comparison" in refusal()
    assert (tmp_path / "out/results.json").read_text() == content


def test_the_docs_show_the_published_run_which_had_the_full_budget(tmp_path):
    results = read_results(cli.PUBLISHED)
    assert results.keys() == set(full_plan())
    assert all(r.search_version == search_version(r.cell.task) for r in results.values())
    assert all(r.budget == Budget()._asdict() and len(r.scores) >= 5 for r in results.values())
    page = shutil.copy(cli.PAGE, tmp_path / "page.md")
    update_page(page, results)
    assert page.read_bytes() == cli.PAGE.read_bytes(), "run benchmarks/geometries.py --docs"
