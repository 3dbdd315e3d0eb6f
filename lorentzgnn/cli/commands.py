"""What each command does. Heavy modules load where they are used."""

from argparse import Namespace

from lorentzgnn.cli.reading import reading_options
from lorentzgnn.io import require_unused


def printable(text: str) -> str:
    """Users' text, with nothing left for a terminal to act on."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def embed(args: Namespace) -> None:
    from lorentzgnn.embed import fit
    from lorentzgnn.embed.embedding import REPORT
    from lorentzgnn.embed.summary import summary

    require_unused(args.out)
    args.edges.stat()  # a missing file shows before torch loads
    settings = {name: vars(args)[name] for name in ("hierarchy", "manifold", "seed", "holdout")}
    embedding = fit(args.edges, args.width, progress=True, **settings, **reading_options(args))
    embedding.save(args.out)
    result = embedding.result
    print(f"{result['nodes']:,} nodes, {result['edges']:,} edges, {result['seconds']:.1f} s")
    for name, value in summary(result):
        print(f"{name}: {value}")
    print(f"Open {args.out / REPORT}")


def neighbors(args: Namespace) -> None:
    from lorentzgnn.embed import load

    for name, distance in load(args.folder).neighbors(args.name, args.k):
        print(f"{distance:9.4f}  {printable(name)}")


def compare(args: Namespace) -> None:
    from lorentzgnn.compare.job import REPORT, run

    names = ("features", "labels", "tasks", "width", "trials", "seeds", "length", "jobs")
    options = {name: vars(args)[name] for name in names if vars(args)[name] is not None}
    content = run(args.edges, args.out, progress=True, **options, **reading_options(args))
    graph, verdict = content["graph"], content["verdict"]
    print(f"{graph['nodes']:,} nodes, {graph['edges']:,} edges, Gromov {graph['delta']['text']}")
    print(*(contest["text"] for contest in verdict["contests"]), sep="\n")
    for task, cause in content["skipped"].items():
        print(f"The task {task!r} was not run: {cause}.")
    print(f"\n{verdict['summary']}\nOpen {args.out / REPORT}")
