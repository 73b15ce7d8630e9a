"""Files from the Hugging Face Hub."""

import hashlib
import re
import weakref
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import RemoteEntryNotFoundError, RepositoryNotFoundError
from tqdm import tqdm

from adapt.errors import Refusal

_bars: weakref.WeakSet["_Bar"] = weakref.WeakSet()


class _Bar(tqdm):
    """The terminal's progress bar, which the page can read too."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options.pop("name", None)
        options["disable"] = False  # a disabled bar does not count
        super().__init__(*arguments, **options)
        _bars.add(self)

    def close(self) -> None:
        _bars.discard(self)
        super().close()


def download_under_way() -> tuple[float, float] | None:
    """Bytes done, and in all."""
    return next(((bar.n, bar.total) for bar in list(_bars) if bar.total), None)


def download(
    repository: str,
    file: str,
    revision: str | None = None,
    *,
    sha256: str | None = None,
    repo_type: str = "model",
) -> Path:
    """Fetch a file with a progress bar. Once cached, a pinned revision needs no network."""

    def fetch(again: bool) -> Path:
        try:
            return Path(
                huggingface_hub.hf_hub_download(
                    repository,
                    file,
                    revision=revision,
                    repo_type=repo_type,
                    force_download=again,
                    tqdm_class=_Bar,
                )
            )
        except (RepositoryNotFoundError, RemoteEntryNotFoundError) as error:
            raise Refusal(
                f"The Hub has no {file} in {repository}: check the name, "
                "and run 'hf auth login' if the repository is private."
            ) from error
        except Exception as error:  # The client's transport errors share no narrower base.
            raise Refusal(
                f"Could not download {file} from {repository}: check the connection to "
                "huggingface.co and the free disk space, then try again."
            ) from error

    path = fetch(again=False)
    if sha256 and digest(path) != sha256 and digest(path := fetch(again=True)) != sha256:
        raise Refusal(
            f"{file} from {repository} does not match its hash, even when downloaded again: "
            "try another network, or tell the pack's author."
        )
    return path


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_repository_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII) is not None
