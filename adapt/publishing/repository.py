"""What publishing a pack and a Space have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from adapt.data import hub
from adapt.errors import Refusal
from adapt.models.pack import MANIFEST, Pack

type Files = Mapping[str, Path | bytes]


@dataclass(frozen=True)
class Repository:
    api: HfApi
    name: str
    kind: str
    exists: bool

    def is_private(self) -> bool:
        return bool(self.api.repo_info(self.name, repo_type=self.kind).private)

    def set_private(self, is_private: bool) -> None:
        if self.is_private() != is_private:
            self.api.update_repo_settings(self.name, private=is_private, repo_type=self.kind)
            print(f"{self.name} is now {'private' if is_private else 'public'}.")

    def upload(self, files: Files, ours: tuple[str, ...]) -> str:
        """In one commit, which also removes our outdated files and leaves other people's alone."""
        there = self.api.list_repo_files(self.name, repo_type=self.kind)
        stale = [name for name in there if name.startswith(ours) and name not in files]
        operations = [CommitOperationAdd(name, content) for name, content in files.items()]
        return self.api.create_commit(
            self.name,
            [*operations, *map(CommitOperationDelete, stale)],
            commit_message="Publish from Shift Lab",
            repo_type=self.kind,
        ).oid


@contextmanager
def opened(name: str, kind: str, may_replace: bool) -> Iterator[Repository]:
    """Whatever fails inside means that nothing was published."""
    if not hub.is_repository_name(name):
        raise Refusal(f"'{name}' is not a repository's name: write it as OWNER/NAME.")
    if not huggingface_hub.get_token():
        raise Refusal("You are not logged in to the Hub: run 'hf auth login', or set HF_TOKEN.")
    try:
        api = HfApi()
        exists = hub.answered(lambda: api.repo_exists(name, repo_type=kind))
        if exists and not may_replace:
            raise Refusal(f"{name} exists on the Hub: add --replace to replace its files.")
        yield Repository(api, name, kind, exists)
    except Refusal:
        raise
    except Exception as error:  # The client's transport errors share no narrower base.
        raise Refusal(f"Could not publish {name}: {cause_of(error)}.") from error


def cause_of(error: Exception) -> str:
    return (getattr(error, "server_message", None) or str(error).partition("\n")[0]).rstrip(".")


def pack_files(pack: Pack) -> dict[str, Path]:
    """Only what the manifest names, so that nothing else in the folder is given away."""
    entries = [*pack.manifest.sources.values(), *pack.manifest.ges.values()]
    notes = [name for name in (MANIFEST, "README.md") if (pack.folder / name).is_file()]
    return {e.file: pack.verified(e) for e in entries} | {n: pack.folder / n for n in notes}
