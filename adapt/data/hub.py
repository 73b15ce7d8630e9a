"""Files from the Hugging Face Hub."""

import hashlib
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.errors import (
    RemoteEntryNotFoundError,
    RepositoryNotFoundError,
)
from tqdm import tqdm

from adapt.errors import Refusal

PATIENCE = 20  # seconds, until the Hub's first answer
_SILENCE = 0.5  # seconds before the terminal is told of the wait


@dataclass(eq=False)
class Download:
    """One under way, which the page can show."""

    bar: tqdm | None = None  # from when bytes flow


under_way: list[Download] = []


def answered[T](call: Callable[[], T], has_answered: Callable[[], object] = bool) -> T:
    """The Hub's client would wait for minutes, in silence, on a server that hangs."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()  # a pool's thread would hold up the exit
    if not (wait([outcome], _SILENCE).done or has_answered()):
        print("Contacting the Hugging Face Hub...", file=sys.stderr, flush=True)
        if not (wait([outcome], PATIENCE).done or has_answered()):
            raise TimeoutError(f"The Hub gave no answer in {PATIENCE} seconds")
    return outcome.result()


def download(
    repository: str,
    file: str,
    revision: str | None = None,
    *,
    sha256: str | None = None,
    repo_type: str = "model",
) -> Path:
    """Fetch a file with a progress bar. Once cached, a pinned revision needs no network."""
    ask = partial(
        huggingface_hub.hf_hub_download, repository, file, revision=revision, repo_type=repo_type
    )

    def fetch(again: bool) -> Path:
        try:
            return Path(_watched(ask, again))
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


def _watched(ask: Callable[..., Any], again: bool) -> str:
    own = Download()

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.pop("name", None)
            options["disable"] = False  # a disabled bar does not count
            super().__init__(*arguments, **options)
            own.bar = self

    under_way.append(own)
    try:
        return answered(
            partial(ask, force_download=again, tqdm_class=Bar), lambda: own.bar is not None
        )
    except TimeoutError:
        if again:
            raise
        return ask(local_files_only=True)
    finally:
        under_way.remove(own)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_repository_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII) is not None
