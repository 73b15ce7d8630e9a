"""From the settings to the models that they name."""

__lazy_modules__ = ["adapt.models.timm_models"]  # needs PyTorch

from adapt.errors import Refusal
from adapt.models.model_set import ModelSet
from adapt.models.pack import open_pack
from adapt.models.timm_models import imagenet_resnets, open_models
from adapt.settings import Settings

IMAGENET = "imagenet-resnet18"  # two stock models, which the setting `pack` can name


def open_set(settings: Settings) -> ModelSet:
    if settings.model and "pack" in settings.changes():
        raise Refusal("Give either a pack or models, not both.")
    if settings.model:
        return open_models(settings.model)
    return imagenet_resnets(IMAGENET) if settings.pack == IMAGENET else open_pack(settings.pack)
