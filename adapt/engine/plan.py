"""Fills in what the settings leave open: the method, its rate, and the models to use."""

from dataclasses import dataclass, replace

from adapt import backend, methods
from adapt.data.names import Vocabulary, fold
from adapt.data.picture import Framing
from adapt.data.target import TargetSet
from adapt.errors import Refusal
from adapt.evaluation.result import MOST_CLASSES
from adapt.methods import Method
from adapt.models.family import Family
from adapt.models.model_set import ModelSet
from adapt.models.source import Classifier
from adapt.settings import Settings

FOLDERS = ("folders",)  # as the setting `classes`


@dataclass(frozen=True)
class Plan:
    pack: ModelSet
    method: Method
    settings: Settings  # with method, rate and sources filled in
    checkpoints: tuple[str, ...]
    left_out: tuple[str, ...]  # sources not used because they are the target's own domain
    earlier: int = 0  # the batches that a resumed state has already met

    @property
    def sources(self) -> tuple[str, ...]:
        return self.settings.sources or ()

    @property
    def framings(self) -> list[Framing]:
        return self.pack.framings(self.method.family)

    @property
    def size(self) -> int:
        return max(framing.size for framing in self.framings)

    @property
    def hashes(self) -> dict[str, str]:
        every = self.pack.hashes(self.method.family)
        return {name: every[name] for name in self.checkpoints}

    def identity(self) -> list[object]:
        """All of the models and the settings that a result depends on, wherever the models lie."""
        settings = replace(self.settings, pack=Settings().pack, model=())
        return [list(self.hashes.items()), self.pack.identity(), settings.changes()]

    def checkpoints_at(self, batch: int) -> tuple[str, ...]:
        """Those that have joined by this batch, in the order of joining."""
        joins = dict(self.settings.joins)
        present = [name for name in self.checkpoints if joins.get(name, 0) <= self.earlier + batch]
        return tuple(sorted(present, key=lambda name: joins.get(name, 0)))

    def load(self, chosen: backend.Backend | None = None) -> list[Classifier]:
        settings = self.settings
        chosen = chosen or backend.choose(settings.device, settings.precision, settings.cuda_graphs)
        with backend.computing():
            models = [self.pack.load(self.method.family, name, chosen) for name in self.checkpoints]
        self.method.check_models(models)
        return models


def make_plan(pack: ModelSet, target: TargetSet, settings: Settings) -> Plan:
    is_single = min(len(target.pictures), settings.limit or 2) == 1
    default = "geos-plus" if is_single and pack.has_puzzles else "tepla-plus"
    method = methods.find(settings.method or default)
    if settings.classes:
        labels = [*{picture.label for picture in target.pictures if picture.label}]
        pack = pack.narrowed(labels if settings.classes == FOLDERS else settings.classes)
    if settings.classes == FOLDERS:  # by name, so that a saved state keeps them
        settings = replace(settings, classes=tuple(pack.classes))
    _check(pack, target, settings, method)
    available = source_names(pack, method.family)
    if settings.sources is None:
        left_out = own_domains(pack, method.family, target)
        sources = tuple(name for name in available if name not in left_out)
    else:
        left_out, sources = (), _named_sources(settings.sources, available)
    checkpoints = sources
    if not method.is_stream:
        name = _ges_model(pack, sources, exactly=settings.sources is not None)
        checkpoints, sources = (name,), pack.domains(method.family)[name]
        left_out = tuple(domain for domain in left_out if domain not in sources)
    rate = method.rate if settings.rate is None else settings.rate
    joins = tuple((_named_sources((name,), sources)[0], at) for name, at in settings.joins)
    filled = replace(settings, method=method.name, rate=rate, sources=sources, joins=joins)
    plan = Plan(pack, method, filled, checkpoints, left_out)
    if not plan.checkpoints_at(0):
        raise Refusal("Every source joins late, so none is there for the first batch.")
    return plan


def _check(pack: ModelSet, target: TargetSet, settings: Settings, method: Method) -> None:
    if not pack.domains(method.family):
        for_ges = "geos-plus" if pack.has_puzzles else "ges"
        needed, other = ("source", for_ges) if method.is_stream else ("GeS", "tepla-plus")
        raise Refusal(
            f"{pack.name} has no {needed} models, which {method.name} needs: "
            f"choose another pack, or a method such as {other}."
        )
    if method.variants and pack.variant not in method.variants:
        raise Refusal(
            f"{method.name} needs a {' or '.join(method.variants)} network, and the pack "
            f"{pack.name} has the variant {pack.variant}."
        )
    if len(pack.classes) > MOST_CLASSES:
        raise Refusal(
            f"{pack.name} has {len(pack.classes):,} classes, and a run takes up to "
            f"{MOST_CLASSES:,}: choose some with --classes."
        )
    method.check_settings(settings)
    if method.uses_labels and not any(picture.label for picture in target.pictures):
        raise Refusal(f"{method.name} is an oracle and needs labels, which these pictures lack.")


def _by_source(pack: ModelSet, family: Family) -> dict[str, tuple[str, ...]]:
    """The domains of all that `sources` can name: a stream model, or a GeS model's domain."""
    if family is Family.STREAM:
        return pack.domains(family)
    return {domain: (domain,) for domains in pack.domains(family).values() for domain in domains}


def source_names(pack: ModelSet, family: Family) -> tuple[str, ...]:
    return tuple(_by_source(pack, family))


def own_domains(pack: ModelSet, family: Family, target: TargetSet) -> tuple[str, ...]:
    """The sources trained on a domain that the target's folders name, unless that is all."""
    names, available = set(map(fold, target.folder_names)), source_names(pack, family)
    trained = _by_source(pack, family)
    own = tuple(source for source in available if names & set(map(fold, trained[source])))
    return () if own == available else own


def _named_sources(written: tuple[str, ...], available: tuple[str, ...]) -> tuple[str, ...]:
    found = [Vocabulary(available).find(name) for name in written]
    if not found or None in found:
        problem = f"There is no source '{written[found.index(None)]}'" if found else "No source"
        raise Refusal(f"{problem}: choose one or more of {', '.join(available)}.")
    return tuple(name for name in available if name in found)


def _ges_model(pack: ModelSet, allowed: tuple[str, ...], exactly: bool) -> str:
    """The one trained on as many allowed domains, and as few others, as the pack has."""
    trained = pack.domains(Family.ONE_PICTURE)
    domains = {name: set(own) for name, own in trained.items()}
    best = min(domains, key=lambda n: (len(domains[n] - set(allowed)), -len(domains[n])))
    if exactly and domains[best] != set(allowed):
        choices = "; ".join(map(",".join, trained.values()))
        raise Refusal(f"No GeS model was trained on just those sources; this pack has {choices}.")
    return best
