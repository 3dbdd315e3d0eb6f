"""An embedding's measures in words, for the terminal and the report."""

from typing import Any


def _ranks(measures: dict[str, Any]) -> str:
    sampled = "" if measures["exact"] else " (estimated from a sample)"
    return f"MAP {measures['map']:.4f}, mean rank {measures['mean_rank']:,.2f}{sampled}"


def _with_interval(measures: dict[str, Any], name: str) -> str:
    text = f"{measures[name]:.4f}"
    if interval := measures.get(f"{name}_interval"):
        text += " (from a sample; 99% interval {:.4f} to {:.4f})".format(*interval)
    return text


def summary(result: dict[str, Any]) -> list[tuple[str, str]]:
    """Rows of a measure's name and its value."""
    measures = result["measures"]
    if not result["settings"]["hierarchy"]:
        return [
            ("Distortion of the hops (0 is best)", _with_interval(measures, "distortion")),
            ("MAP of the neighbours (1 is best)", _with_interval(measures, "map")),
        ]
    is_a = "F1 {f1:.4f}, precision {precision:.4f}, recall {recall:.4f}".format(**measures["is_a"])
    rows = [
        (f"Reconstruction of {measures['pairs']:,} ancestor pairs", _ranks(measures)),
        ("is_a, over all pairs of nodes", is_a),
    ]
    if held := measures["link_prediction"]:
        rows.append((f"Link prediction on {held['pairs']:,} held-out pairs", _ranks(held)))
        if new := held["not_implied"]:
            rows.append((f"On the {new['pairs']:,} that the others do not imply", _ranks(new)))
    return rows
