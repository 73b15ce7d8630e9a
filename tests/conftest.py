import functools
import json
import os
import shutil
import time

import pytest
import torch
from browsing import browser, server, visit  # noqa: F401 - fixtures
from hub_stand_in import Hub

from adapt.backend import Backend
from adapt.data import stream
from adapt.data.catalogue import SAMPLES, named_target
from adapt.models.loader import load_model
from adapt.models.pack import open_pack
from adapt.paths import WEIGHTS

os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):  # they share the cores
    torch.set_num_threads(max(1, torch.get_num_threads() // workers))
    os.environ["OMP_NUM_THREADS"] = str(torch.get_num_threads())


@pytest.fixture(scope="session")
def pack():
    return open_pack("pacs-resnet18")


@pytest.fixture(scope="session")
def small_pack(tmp_path_factory):
    """The real weights on 96 px input, for tests in which accuracy does not matter."""
    folder = tmp_path_factory.mktemp("packs") / "small"
    shutil.copytree(WEIGHTS / "pacs-resnet18", folder)
    manifest = json.loads((folder / "pack.json").read_text())
    manifest["name"] = "small"
    manifest["preprocessing"] |= {"source_size": 96, "ges_size": 96}
    (folder / "pack.json").write_text(json.dumps(manifest))
    return str(folder)


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """make_model(architecture, **preprocessing): a small untrained timm model's folder."""

    def make(architecture="test_resnet", names="abcde", seed=0, **preprocessing):
        import timm

        torch.manual_seed(seed)
        model = timm.create_model(architecture, num_classes=len(names))
        model.pretrained_cfg |= preprocessing
        folder = tmp_path_factory.mktemp("models") / architecture
        config = {"label_names": list(names)}
        timm.models.save_for_hf(model, folder, model_config=config, safe_serialization=True)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def sources(pack):
    return [load_model(pack, "sources", name, Backend()) for name in ("photo", "sketch")]


@pytest.fixture(scope="session")
def ges(pack):
    return load_model(pack, "ges", "all", Backend())


@pytest.fixture(scope="session")
def emoji(pack, sources):
    """emoji(count, size): shuffled emoji, ready for the networks."""
    pictures = stream.ordered(
        named_target("sample:emoji", pack.classes).pictures, "shuffled", 0, None
    )
    return lambda count, size=96: sources[0].normalise(stream.stacked(pictures[:count], size))


@pytest.fixture
def make_folder(tmp_path):
    """make_folder(name, dog=2, ...): a labelled folder of that many emoji."""

    def make(name="pictures", **counts):
        for label, count in counts.items():
            (tmp_path / name / label).mkdir(parents=True)
            for number, file in enumerate(sorted((SAMPLES / "emoji" / label).iterdir())[:count]):
                shutil.copy(file, tmp_path / name / label / f"{number:02}.png")
        return tmp_path / name

    return make


@pytest.fixture
def make_tree(tmp_path):
    """make_tree(emoji={"dog": 2, ...}, ...): domains of that many sample pictures."""

    def make(**domains):
        for domain, counts in domains.items():
            for label, count in counts.items():
                (folder := tmp_path / "data" / domain / label).mkdir(parents=True)
                for number, file in enumerate(sorted((SAMPLES / domain / label).iterdir())[:count]):
                    shutil.copy(file, folder / f"{number:02}.png")
        return tmp_path / "data"

    return make


@pytest.fixture(scope="session", autouse=True)
def empty_replay_cache(tmp_path_factory):
    os.environ["SHIFT_LAB_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def local_hub(monkeypatch, tmp_path):
    """Everything but the ImageNet backbones comes from a stand-in, into an empty cache."""
    import huggingface_hub

    hub, real = Hub(), huggingface_hub.hf_hub_download
    local = functools.partial(real, endpoint=hub.address, cache_dir=tmp_path / "cache")

    def download(repository, *arguments, **options):
        return (real if repository.startswith("timm/") else local)(
            repository, *arguments, **options
        )

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda s: sleep(min(s, 0.05)))  # the client's retries
    yield hub
    hub.shutdown()
    hub.server_close()
