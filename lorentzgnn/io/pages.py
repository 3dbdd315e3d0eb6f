"""Web pages from the package's templates, in which every value stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render_page(template: str, **values: Any) -> str:
    """``template`` is a path inside the package."""
    loader = PackageLoader("lorentzgnn", "")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return pages.get_template(template).render(**values)
