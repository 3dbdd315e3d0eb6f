"""The table of the docs' page."""

import re
from pathlib import Path

from lorentzgnn.compare.cells import Cell
from lorentzgnn.compare.store import Result
from lorentzgnn.compare.tables import winners_table
from lorentzgnn.io import write_atomically

from .plan import full_plan

_GENERATED_PART = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end of results -->)", re.DOTALL)


def update_page(page: Path, results: dict[Cell, Result]) -> None:
    """Rewrite what lies between the page's two markers."""
    plan = full_plan()
    done = [results[cell] for cell in plan if cell in results]
    status = f"All {len(plan)} cells have run."
    if len(done) < len(plan):
        status = f"{len(done)} of the {len(plan)} cells have run; the others are missing below."
    sections = ["## Which geometry wins", status, winners_table(done)]
    text, count = _GENERATED_PART.subn(
        lambda _: "\n" + "\n\n".join(sections) + "\n\n", page.read_text(encoding="utf-8")
    )
    if not count:
        raise ValueError(
            f"{page}: the markers <!-- results --> and <!-- end of results --> are gone"
        )
    with write_atomically(page) as file:
        file.write(text)
