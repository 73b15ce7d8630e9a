"""The tables and figures of the TEPLA paper. Gains are over the frozen average."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from adapt.data import stream
from adapt.data.hub_sets import OFFICE_HOME, PACS
from adapt.engine.plan import make_plan
from adapt.errors import Refusal
from adapt.experiments import tables
from adapt.experiments.accuracy import Protocol
from adapt.experiments.domains import subset
from adapt.experiments.run_cache import Mark, marks_of
from adapt.files import write_whole
from adapt.report import plots

METHODS = (
    *("majority", "entropy-weighting", "lowest-entropy", "random-source", "average"),
    *("lame", "t3a", "tent", "shot", "decision", "tepla-soft", "tepla", "best-source"),
)
RESTORES = (1, 0.75, 0.5, 0.25, 0)
BATCH_SIZES = (8, 16, 32, 64)
_ARRIVALS = (
    *reversed(PACS.domains),
    "Clipart",
    *(d for d in OFFICE_HOME.domains if d != "Clipart"),
)


def methods(protocol: Protocol) -> str:
    return protocol.table("Tables 1 and 3", {name: {"method": name} for name in METHODS})


def restore(protocol: Protocol) -> str:
    rows = {f"restore {chance:g}": {"method": "tepla", "restore": chance} for chance in RESTORES}
    return protocol.table("Tables 8 and 9", rows)


def batch_size(protocol: Protocol) -> str:
    marked = {str(size): protocol.marks(method="tepla", batch_size=size) for size in BATCH_SIZES}
    plot = plots.axes("TEPLA by batch size", "batch size")
    for number, name in enumerate(protocol.domains):
        accuracies = [tables.score(row[name]).accuracy / 100 for row in marked.values()]
        plot.plot(list(marked), accuracies, lw=2, label=plots.plain(name), **plots.style(number))
    plots.as_shares(plot)
    write_whole(protocol.cache.folder / "figure-2.png", plots.render(plots.finish(plot), dpi=200))
    return tables.by_domain("Figure 2: batch size", marked)


def arrivals(protocol: Protocol) -> str:
    """The target passes once more for each source that joins, and nothing is reset."""
    settings, rows = protocol.cache.settings_with("tepla"), dict[str, dict[str, list[Mark]]]()
    for name, target in protocol.domains.items():
        sources = make_plan(protocol.cache.pack, target, settings).sources
        order = [s for s in _ARRIVALS if s in sources] + [s for s in sources if s not in _ARRIVALS]
        for seed in protocol.seeds:
            pictures = stream.ordered(target.pictures, "shuffled", seed, settings.limit)
            if not (batches := len(pictures) // settings.batch_size):
                raise Refusal(f"{name} has fewer pictures than one batch.")
            once = pictures[: batches * settings.batch_size]
            joins = tuple((source, stage * batches) for stage, source in enumerate(order))
            changes = {"method": "tepla", "order": "as-given", "limit": None, "joins": joins}
            passes = subset(target, once * len(order))
            marks = marks_of(replace(protocol, seeds=[seed]).results(name, passes, **changes)[0])
            for stage in range(len(order)):
                row = rows.setdefault(f"{stage + 1} source{'s' * bool(stage)}", {})
                row.setdefault(name, []).extend(marks[stage * len(once) : (stage + 1) * len(once)])
    return tables.by_domain("Table 7", rows)


def batches(protocol: Protocol) -> str:
    """Figures 3 and 5 for each target, from the first seed, and what they show."""
    rows = []
    for name, target in protocol.domains.items():
        run = protocol.results(name, target, method="tepla")[0]
        for number, draw in ((3, plots.accuracy), (5, plots.gradient_norms)):
            figure = plots.render(draw(run), dpi=200)
            write_whole(protocol.cache.folder / f"figure-{number}-{name}.png", figure)
        gains = plots.batch_accuracy(run) - plots.batch_accuracy(run, frozen=True)
        norms = np.array([list(step.gradient_norms.values()) for step in run.steps])
        means = sorted(zip(norms.mean(0), run.sources, strict=True))
        third = max(1, len(norms) // 3)
        rows.append(
            [
                name,
                " / ".join(str(side.sum()) for side in (gains > 0, gains == 0, gains < 0)),
                ", ".join(f"{source} {mean:.2f}" for mean, source in means),
                f"{norms[-third:].mean() / norms[:third].mean() - 1:+.0%}",
            ]
        )
    header = ["Figures 3 and 5", "batches won / tied / lost", "mean gradient norm"]
    return tables.markdown([*header, "last third against first"], rows)


PARTS: dict[str, Callable[[Protocol], str]] = {
    "methods": methods,
    "arrivals": arrivals,
    "restore": restore,
    "batch-size": batch_size,
    "batches": batches,
}
