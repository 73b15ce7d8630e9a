"""The files of a Space, with the header and the requirements that its hardware needs."""

import re
from pathlib import Path

from huggingface_hub import SpaceCardData

from adapt.errors import Refusal
from adapt.models.pack import bundled_packs, open_pack
from adapt.paths import ASSETS
from adapt.publishing.repository import Files, pack_files
from adapt.settings import Settings

ZERO_GPU = "zero-a10g"
# The newest that ZeroGPU lists.
_ZERO_GPU_PYTHON, _ZERO_GPU_PINS = "3.12.12", {"torch": "2.11.0", "torchvision": "0.26.0"}
_APP = ("app.py", "LICENSE", "CHANGELOG.md", "docs/**/*", "assets/**/*")
_CODE = ("adapt/**/*.py", "adapt/**/*.js", "adapt/**/*.css")
_ROOT = ASSETS.parent


def app_files() -> Files:
    if not (_ROOT / "app.py").is_file():
        raise Refusal(
            "A Space is published from a clone of Shift Lab, and this is an installed one."
        )
    found = [file for pattern in _APP + _CODE for file in _ROOT.glob(pattern) if file.is_file()]
    files: dict[str, Path] = {
        file.relative_to(_ROOT).as_posix(): file for file in found if not file.name.startswith(".")
    }
    for name in bundled_packs():
        files |= {f"weights/{name}/{n}": file for n, file in pack_files(open_pack(name)).items()}
    return files


def configuration(hardware: str) -> Files:
    requirements = (_ROOT / "requirements.txt").read_text("utf-8")
    python = (_ROOT / ".python-version").read_text("utf-8").strip()
    if hardware == ZERO_GPU:
        python = _ZERO_GPU_PYTHON
        for package, version in _ZERO_GPU_PINS.items():
            requirements = re.sub(rf"(?m)^{package}>.*", f"{package}=={version}", requirements)
    base, (gradio,) = (
        open_pack(Settings().pack).manifest.backbone,
        re.findall(r"(?m)^gradio>=([\d.]+)", requirements),
    )
    header = SpaceCardData(
        title="Shift Lab",
        sdk="gradio",
        sdk_version=gradio,
        python_version=python,
        app_file="app.py",
        license="mit",
        preload_from_hub=[f"{base.repository} model.safetensors {base.revision}"],
    )
    readme = f"---\n{header.to_yaml()}\n---\n\n{(_ROOT / 'README.md').read_text('utf-8')}"
    return {"README.md": readme.encode(), "requirements.txt": requirements.encode()}
