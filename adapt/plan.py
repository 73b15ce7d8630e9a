"""Fills in what the settings leave open: the method, its rate, and the models to use."""

from dataclasses import dataclass, replace

from adapt import backend, methods
from adapt.data.names import Vocabulary, fold
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.methods import Method
from adapt.models.loader import load_model
from adapt.models.networks import Model
from adapt.models.pack import Pack
from adapt.settings import Settings


@dataclass(frozen=True)
class Plan:
    pack: Pack
    method: Method
    settings: Settings  # with method, rate and sources filled in
    checkpoints: tuple[str, ...]
    left_out: tuple[str, ...]  # sources not used because they are the target's own domain

    @property
    def sources(self) -> tuple[str, ...]:
        return self.settings.sources or ()

    @property
    def size(self) -> int:
        return self.pack.size(self.method.kind)

    @property
    def hashes(self) -> dict[str, str]:
        entries = self.pack.checkpoints(self.method.kind)
        return {name: entries[name].sha256 for name in self.checkpoints}

    def identity(self) -> list[object]:
        """All of the pack and the settings that a result depends on, wherever the pack lies."""
        manifest = self.pack.manifest
        return [
            list(self.hashes.items()),
            [manifest.classes, manifest.backbone.sha256, manifest.preprocessing.model_dump()],
            replace(self.settings, pack=Settings().pack).changes(),
        ]

    def checkpoints_at(self, batch: int) -> tuple[str, ...]:
        """Those that have joined by this batch, in the order of joining."""
        joins = dict(self.settings.joins)
        present = [name for name in self.checkpoints if joins.get(name, 0) <= batch]
        return tuple(sorted(present, key=lambda name: joins.get(name, 0)))

    def load(self, chosen: backend.Backend | None = None) -> list[Model]:
        settings = self.settings
        chosen = chosen or backend.choose(settings.device, settings.precision, settings.cuda_graphs)
        with backend.computing():
            return [
                load_model(self.pack, self.method.kind, name, chosen) for name in self.checkpoints
            ]


def make_plan(pack: Pack, target: TargetSet, settings: Settings) -> Plan:
    is_single = min(len(target.pictures), settings.limit or 2) == 1
    default = "geos-plus" if is_single and pack.has_puzzles else "tepla-plus"
    method = methods.find(settings.method or default)
    _check(pack, target, settings, method)
    available = source_names(pack, method.kind)
    if settings.sources is None:
        left_out = own_domains(pack, method.kind, target)
        sources = tuple(name for name in available if name not in left_out)
    else:
        left_out, sources = (), _named_sources(settings.sources, available)
    checkpoints = sources
    if method.kind == "ges":
        name = _ges_model(pack, sources, exactly=settings.sources is not None)
        checkpoints, sources = (name,), pack.manifest.ges[name].domains
        left_out = tuple(domain for domain in left_out if domain not in sources)
    rate = method.rate if settings.rate is None else settings.rate
    joins = tuple((_named_sources((name,), sources)[0], at) for name, at in settings.joins)
    filled = replace(settings, method=method.name, rate=rate, sources=sources, joins=joins)
    plan = Plan(pack, method, filled, checkpoints, left_out)
    if not plan.checkpoints_at(0):
        raise Refusal("Every source joins late, so none is there for the first batch.")
    return plan


def _check(pack: Pack, target: TargetSet, settings: Settings, method: Method) -> None:
    if not pack.checkpoints(method.kind):
        for_ges = "geos-plus" if pack.has_puzzles else "ges"
        needed, other = ("GeS", "tepla-plus") if method.kind == "ges" else ("source", for_ges)
        raise Refusal(
            f"The pack {pack.name} has no {needed} models, which {method.name} needs: "
            f"choose another pack, or a method such as {other}."
        )
    if method.variants and pack.manifest.variant not in method.variants:
        raise Refusal(
            f"{method.name} needs a {' or '.join(method.variants)} network, and the pack "
            f"{pack.name} has the variant {pack.manifest.variant}."
        )
    for name in filter(method.ignores, settings.changes()):
        users = [other.name for other in methods.METHODS.values() if not other.ignores(name)]
        raise Refusal(
            f"{method.name} would ignore the setting {name}: leave it out, or choose a method "
            f"that uses it, such as {users[0]}."
        )
    if method.uses_labels and not any(picture.label for picture in target.pictures):
        raise Refusal(f"{method.name} is an oracle and needs labels, which these pictures lack.")


def source_names(pack: Pack, kind: str) -> tuple[str, ...]:
    if kind == "sources":
        return tuple(pack.manifest.sources)
    return tuple(dict.fromkeys(d for model in pack.manifest.ges.values() for d in model.domains))


def own_domains(pack: Pack, kind: str, target: TargetSet) -> tuple[str, ...]:
    """The sources trained on a domain that the target's folders name, unless that is all."""
    names, available = set(map(fold, target.folder_names)), source_names(pack, kind)
    own = tuple(
        source
        for source in available
        for domains in [pack.manifest.sources[source].domains if kind == "sources" else [source]]
        if names & set(map(fold, domains))
    )
    return () if own == available else own


def _named_sources(written: tuple[str, ...], available: tuple[str, ...]) -> tuple[str, ...]:
    found = [Vocabulary(available).find(name) for name in written]
    if not found or None in found:
        problem = f"There is no source '{written[found.index(None)]}'" if found else "No source"
        raise Refusal(f"{problem}: choose one or more of {', '.join(available)}.")
    return tuple(name for name in available if name in found)


def _ges_model(pack: Pack, allowed: tuple[str, ...], exactly: bool) -> str:
    """The one trained on as many allowed domains, and as few others, as the pack has."""
    domains = {name: set(model.domains) for name, model in pack.manifest.ges.items()}
    best = min(domains, key=lambda n: (len(domains[n] - set(allowed)), -len(domains[n])))
    if exactly and domains[best] != set(allowed):
        choices = "; ".join(",".join(model.domains) for model in pack.manifest.ges.values())
        raise Refusal(f"No GeS model was trained on just those sources; this pack has {choices}.")
    return best
