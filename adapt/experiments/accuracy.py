"""Leave one domain out: each domain is the target of the models trained on the others."""

from collections.abc import Mapping, Sequence

from adapt.data.target import TargetSet
from adapt.experiments import tables
from adapt.experiments.cells import Cells, Mark
from adapt.experiments.domains import held_out, tuning_fifth


def table(
    cells: Cells,
    domains: Mapping[str, TargetSet],
    methods: Sequence[str],
    seeds: Sequence[int],
    tuning: bool = False,
) -> str:
    """With `tuning`, only the fifth of each domain on which settings may be chosen."""
    rows = []
    for method in methods:
        whole, unseen = [], []
        for name, target in domains.items():
            marks: list[Mark] = []
            stream = tuning_fifth(target) if tuning else target
            for seed in seeds:
                marks += cells.marks(name, [stream], method=method, seed=seed)
            whole.append(tables.score(marks))
            files = {picture.file for picture in held_out(target).pictures}
            unseen.append([mark for mark in marks if mark.file in files])
        overall = tables.mean(whole)
        rest = tables.mean([tables.score(marks) for marks in unseen]) if all(unseen) else ""
        rows.append([method, *whole, overall, rest, overall.count])
    return tables.markdown(["method", *domains, "mean", "held-out 4/5", "predictions"], rows)
