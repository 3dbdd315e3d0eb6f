"""``lorentzgnn embed`` and ``neighbors``: their files, their errors and their page."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from lorentzgnn.cli import main
from lorentzgnn.embed import embedding, load, report
from lorentzgnn.io import InputError

HOSTILE = "</script><img src=x onerror=alert(1)>{{7*7}}"
ROWS = [
    *((name, "animal") for name in ("mammal", "bird", HOSTILE)),
    *((name, "mammal") for name in ("dog", "cat", "bat", "Éléphant")),
    *((name, "bird") for name in ("owl", "hen")),
    ("bat", "flier"),
    ("flier", "animal"),
    ("poodle", "dog"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    edges = tmp_path_factory.mktemp("embed") / "<b>zoo.csv"
    edges.write_text("Parent;Child\n" + "".join(f"{p};{c}\n" for c, p in ROWS), encoding="utf-8")
    assert main(["embed", str(edges), "--hierarchy", "--out", str(edges.parent / "out")]) == 0
    return edges.parent / "out"


def test_numpy_alone_reads_the_points(folder):
    with np.load(folder / "embedding.npz") as arrays:
        names, points = arrays["names"].tolist(), arrays["points"]
    assert set(names) == {name for row in ROWS for name in row}
    assert (points.dtype, points.shape) == (np.float64, (12, 11))
    assert np.allclose(points[:, 0], np.hypot(1, np.linalg.norm(points[:, 1:], axis=1)))
    result = json.loads((folder / "result.json").read_text())
    assert (result["settings"]["width"], result["measures"]["map"]) == (10, 1)


@pytest.mark.parametrize("stored", ["new", "format_1"])
def test_a_stored_embedding_answers(folder, stored, capsys):
    folder = folder if stored == "new" else Path(__file__).parent / stored
    zoo = load(folder)
    assert zoo.is_a("bat", ["flier", "mammal", "bird", "bat"]).tolist() == [
        True,
        True,
        False,
        False,
    ]
    assert zoo.is_a("animal", "bat") is False
    assert main(["neighbors", str(folder), "poodle", "-k", "3"]) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert {name for _, name in lines} == {"dog", "mammal", "animal"}
    assert float(lines[0][0]) == pytest.approx(zoo.distance("poodle", lines[0][1]), abs=1e-4)


@pytest.mark.parametrize(("typed", "meant"), [("podle", "poodle"), ("élé", "Éléphant")])
def test_an_unknown_name_gets_suggestions(folder, capsys, typed, meant):
    assert main(["neighbors", str(folder), typed]) == 1
    assert f"did you mean {meant!r}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "edges.csv: No such file"),
        ("child,parent\nx,y\ny,x\n", "edges.csv: a hierarchy has no cycle"),
        ("child,parent\nx,y\ny,NaN\n", "--numbering 'names'"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_folder(tmp_path, capsys, text, cause):
    if text:
        (tmp_path / "edges.csv").write_text(text)
    out = tmp_path / "out"
    assert main(["embed", str(tmp_path / "edges.csv"), "--hierarchy", "--out", str(out)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and not out.exists()


def test_nothing_is_overwritten_and_a_failed_save_leaves_the_folder_free(
    folder, tmp_path, monkeypatch
):
    before = (folder / "embedding.npz").read_bytes()
    assert main(["embed", str(folder.parent / "<b>zoo.csv"), "--out", str(folder)]) == 1
    assert (folder / "embedding.npz").read_bytes() == before
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(embedding, "write_json", lambda *_: 1 / 0)
        load(folder).save(tmp_path)
    load(folder).save(tmp_path)
    assert np.array_equal(load(tmp_path).points, load(folder).points)


def pickled(path):
    np.savez(path, names=np.array([print]), points=np.zeros(1), edges=np.zeros(1))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("embedding.npz", lambda path: path.write_bytes(path.read_bytes()[:500]), "damaged"),
        ("embedding.npz", pickled, "not ours"),
        ("embedding.npz", Path.unlink, "embedding.npz is missing"),
        ("result.json", lambda path: path.write_text('{"format_version": 2}'), "version is 2"),
        ("result.json", lambda path: path.write_text('{"format_version": 1}'), "damaged"),
    ],
)
def test_a_damaged_folder_is_refused(folder, tmp_path, name, damage, cause):
    damage(shutil.copytree(folder, tmp_path / "copy") / name)
    with pytest.raises(InputError, match=cause):
        load(tmp_path / "copy")


def picture(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate("document.getElementById('disk').toDataURL()")


def test_the_page_searches_clicks_pans_and_zooms(folder, page):
    page.goto((folder / "report.html").as_uri())
    assert page.inner_text("h1") == "Embedding of <b>zoo.csv"
    assert "MAP 1.0000" in page.inner_text("#measures")
    page.click("#disk")  # the root lies at the centre
    assert (page.inner_text("#chosen"), page.inner_text("#parents")) == ("animal", "none")
    assert HOSTILE in page.locator("#children button").all_inner_texts()

    page.fill("#search", "BAT")
    page.press("#search", "Enter")
    assert sorted(page.locator("#parents button").all_inner_texts()) == ["flier", "mammal"]
    nearest = load(folder).neighbors("bat")
    assert page.locator("#neighbors span").all_inner_texts() == [f"{d:.2f}" for _, d in nearest]
    page.click("#parents button >> nth=0")
    page.click("#reset")
    pictures = [picture(page)]
    page.hover("#disk")
    page.mouse.down()
    page.mouse.move(500, 400)
    page.mouse.up()
    pictures.append(picture(page))
    page.mouse.wheel(0, -400)
    pictures.append(picture(page))
    page.select_option("#view", "projection")
    assert len({*pictures, picture(page)}) == 4
    page.select_option("#view", "tree")
    assert picture(page) == pictures[0]


def test_the_page_of_a_large_graph_says_what_it_leaves_out(tmp_path, page, monkeypatch):
    monkeypatch.setattr(report, "_MAX_NODES", 2)
    (tmp_path / "edges.txt").write_text("1 2\n2 3\n3 4\n")
    arguments = [
        str(tmp_path / "edges.txt"),
        "--manifold",
        "euclidean",
        "--out",
        str(tmp_path / "o"),
    ]
    assert main(["embed", *arguments]) == 0
    page.goto((tmp_path / "o/report.html").as_uri())
    assert "holds the 2 best-linked nodes" in page.inner_text("#partial")
    page.fill("#search", "2")
    page.click("#matches button")
    assert page.inner_text("#parents").strip() == "3"
