"""What a pack will hold, decided before PyTorch is imported: new models, or another pack's."""

import re

from adapt.errors import Refusal
from adapt.models.family import Family
from adapt.models.manifest import Backbone, Checkpoint, Manifest, Preprocessing
from adapt.training.corpus import Corpus
from adapt.training.options import Options

BACKBONES = {
    "resnet18": Backbone(
        architecture="resnet18",
        repository="timm/resnet18.tv_in1k",
        revision="bbd144b3e5565108aad885f145491d11bc6ce807",
        sha256="694f673df6520a3158624e8a89af086f59923ee4cd7436fe5bc3bc71d295ad81",
    ),
    "resnet50": Backbone(
        architecture="resnet50",
        repository="timm/resnet50.tv_in1k",
        revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        sha256="5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
}
_UNTRAINED = "0" * 64


def preprocessing(options: Options) -> Preprocessing:
    return Preprocessing(
        source_size=options.size,
        ges_size=options.size // 3 * 3,
        mean=(0.485, 0.456, 0.406),
        deviation=(0.229, 0.224, 0.225),
    )


def of_new_pack(corpus: Corpus, options: Options) -> Manifest:
    domains = tuple(corpus.labelled)
    pooled = {"all": domains}
    if options.leave_one_out and len(domains) > 1:
        for name in domains:
            pooled[f"without-{name}"[:100]] = tuple(d for d in domains if d != name)

    def entries(family: Family, models: dict[str, tuple[str, ...]]) -> dict[str, Checkpoint]:
        return {
            name: Checkpoint(
                file=f"{family}/{number}-{_slug(name)}.safetensors",
                sha256=_UNTRAINED,
                domains=own,
                unlabelled=tuple(corpus.unlabelled) if family == Family.ONE_PICTURE else (),
            )
            for number, (name, own) in enumerate(models.items(), 1)
            if options.trains(family)
        }

    return Manifest(
        format=1,
        name="untrained",
        classes=corpus.classes,
        backbone=BACKBONES[options.backbone],
        preprocessing=preprocessing(options),
        recipe={},
        sources=entries(Family.STREAM, {name: (name,) for name in domains}),
        ges=entries(Family.ONE_PICTURE, pooled),
        variant=options.variant,
    )


def domains_to_continue(start: Manifest, options: Options) -> tuple[str, ...]:
    """Each model goes on with its own domains, so that a target stays unseen."""
    families = filter(options.trains, start.by_family)
    entries = [entry for family in families for entry in start.by_family[family].values()]
    if not entries:
        raise Refusal(f"The pack {start.name} has no such models to train: change --networks.")
    if any(entry.unlabelled for entry in entries):
        raise Refusal(f"The pack {start.name} used unlabelled domains, and cannot be continued.")
    return tuple(dict.fromkeys(domain for entry in entries for domain in entry.domains))


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name, flags=re.ASCII)
