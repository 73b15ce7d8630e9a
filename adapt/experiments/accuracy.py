"""Leave one domain out: each domain is the target of the models trained on the others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from adapt.data.names import fold
from adapt.data.target import TargetSet
from adapt.engine.plan import make_plan
from adapt.errors import Refusal
from adapt.evaluation.result import Result
from adapt.experiments import tables
from adapt.experiments.domains import held_out, tuning_fifth
from adapt.experiments.run_cache import Mark, RunCache, marks_of
from adapt.methods import find

# TEPLA's rate and BatchNorm momentum for each of its data sets.
PRESETS = {
    "pacs": {"rate": 5e-4, "momentum": 0.1},
    "office-home": {"rate": 5e-4, "momentum": 0.1},
    "vlcs": {"rate": 1e-4, "momentum": 0.001},
    "terra-incognita": {"rate": 1e-4, "momentum": 0.001},
}


@dataclass(frozen=True)
class Protocol:
    cache: RunCache
    domains: Mapping[str, TargetSet]
    seeds: Sequence[int]
    preset: str | None = None

    def results(self, name: str, target: TargetSet, **changes: Any) -> list[Result]:
        """One for each seed."""
        cache, method = self.cache, find(changes["method"])
        if self.preset and method.is_stream and not method.ignores("momentum"):
            given = cache.settings.changes()
            changes |= {k: value for k, value in PRESETS[self.preset].items() if k not in given}
        plan = make_plan(cache.pack, target, cache.settings_with(**changes))
        trained = cache.pack.domains(method.family)
        if any(fold(name) in map(fold, trained[c]) for c in plan.checkpoints):
            raise Refusal(
                f"Every model that {plan.method.name} could use was trained on {name}, so it is "
                "no fair target: train the pack with --leave-one-out, or choose other --domains."
            )
        return [cache.results(name, [target], seed=seed, **changes)[0] for seed in self.seeds]

    def marks(self, **changes: Any) -> dict[str, list[Mark]]:
        return {
            name: [m for result in self.results(name, target, **changes) for m in marks_of(result)]
            for name, target in self.domains.items()
        }

    def table(self, heading: str, rows: Mapping[str, Mapping[str, Any]]) -> str:
        """A row for each change of the settings."""
        return tables.by_domain(heading, {row: self.marks(**rows[row]) for row in rows})


def table(protocol: Protocol, methods: Sequence[str], tuning: bool = False) -> str:
    """With `tuning`, only the fifth of each domain on which settings may be chosen."""
    domains, rows = protocol.domains, []
    files = {picture.file for target in domains.values() for picture in held_out(target).pictures}
    if tuning:
        protocol = replace(protocol, domains={n: tuning_fifth(t) for n, t in domains.items()})
    for method in methods:
        marked = protocol.marks(method=method).values()
        whole = [tables.score(marks) for marks in marked]
        unseen = [[mark for mark in marks if mark.file in files] for marks in marked]
        overall = tables.mean(whole)
        rest = tables.mean([tables.score(marks) for marks in unseen]) if all(unseen) else ""
        rows.append([method, *whole, overall, rest, overall.count])
    return tables.markdown(["method", *domains, "mean", "held-out 4/5", "predictions"], rows)
