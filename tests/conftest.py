import json
import shutil

import pytest

import adapt  # noqa: F401 - turns telemetry off before Gradio is imported
from adapt.backend import Backend
from adapt.data import stream
from adapt.data.catalogue import SAMPLES, named_target
from adapt.models.loader import load_model
from adapt.models.pack import open_pack
from adapt.paths import WEIGHTS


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
