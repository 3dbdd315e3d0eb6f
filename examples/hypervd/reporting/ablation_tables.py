"""An ablation's results as Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

from lorentzgnn_hypervd.evaluation.metrics import METRIC_NAMES
from lorentzgnn_hypervd.settings import Settings

_NOTE = """Measures are in percent, as mean ± standard deviation over the seeds.
GFLOPs count the linear layers, and seconds are wall time with loading, both for all crops of the
test set. In brackets are the figures of Peng et al. (arXiv 2305.18797), which are for
**XD-Violence**, with the epoch chosen on the test set, and for an RTX 3090.
"""


def markdown(data: str, rows: Sequence[dict[str, Any]], captions: Mapping[str, str]) -> str:
    lines = [f"# Ablations on `{data.replace('`', '')}`", "", _NOTE]
    header = ["Variant", *METRIC_NAMES.values(), "Parameters (M)", "GFLOPs", "Seconds"]
    for table, text in captions.items():
        cells = [header, ["---"] * len(header)]
        cells += [_cells(row) for row in rows if row["table"] == table]
        lines += [f"## {table.capitalize()}", "", text, ""]
        lines += [*(f"| {' | '.join(row)} |" for row in cells), ""]
    return "\n".join(lines)


def caption(seeds: Sequence[int], shared: Mapping[str, Any]) -> str:
    """Tables may come from different commands, so each says how it was run."""
    model = shared.get("model", "hypervd")
    usual = Settings.of({"recipe": shared["recipe"], "model": model}).values()
    usual["model"] = "hypervd"
    following = Settings.of({name: shared[name] for name in ("recipe", "epochs")})
    usual["cosine_period"] = following.train.cosine_period
    changes = "".join(f", {name} {value}" for name, value in shared.items() if value != usual[name])
    return f"Seeds {', '.join(map(str, seeds))}. The {shared['recipe']} recipe{changes}."


def _cells(row: dict[str, Any]) -> list[str]:
    def beside(ours: str, name: str, digits: int) -> str:
        published = row[f"published_{name}"]
        return ours if published is None else f"{ours} ({published:.{digits}f})"

    def measure(metric: str) -> str:
        mean, deviation = row[f"{metric}_mean"], row[f"{metric}_std"]
        return f"{100 * mean:.2f}" + ("" if deviation is None else f" ± {100 * deviation:.2f}")

    return [
        row["variant"],
        measure("ap"),
        beside(measure("pr_auc"), "ap", 2),
        measure("roc_auc"),
        beside(f"{row['parameters'] / 1e6:.3f}", "million_parameters", 3),
        beside(f"{row['gflops']:.1f}", "gflops", 1),
        beside(f"{row['seconds']:.2f}", "seconds", 2),
    ]
