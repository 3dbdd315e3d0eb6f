"""The manual's Python blocks run as they stand, in order, page by page."""

import re
import socket
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": __name__}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # tracebacks then name the page's line
        exec(compile(padding + block[1], str(page), "exec"), namespace)


@pytest.fixture(autouse=True)
def offline_in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a page used the network"))
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.name,
)
def test_page(page):
    run_page(page)


def test_a_wrong_block_fails_at_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 0\n```\n\n```sh\nnot python\n```\n\n```python\n1 / x\n```\n")
    with pytest.raises(ZeroDivisionError) as failure:
        run_page(page)
    assert failure.tb.tb_next.tb_next.tb_lineno == 10
