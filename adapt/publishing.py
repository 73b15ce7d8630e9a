"""`python -m adapt publish ...`: a pack, or the whole app as a Space, to the Hugging Face Hub."""

import argparse
import getpass
import json
import os
import re
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import huggingface_hub
from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, SpaceHardware

from adapt import hub
from adapt.data.catalogue import SAMPLES
from adapt.errors import Refusal
from adapt.models.pack import MANIFEST, Pack, bundled_packs, open_pack
from adapt.paths import ASSETS

PASSWORD, PACK = "SHIFT_LAB_PASSWORD", "SHIFT_LAB_PACK"
ZERO_GPU = "zero-a10g"
_ZERO_GPU_VERSIONS = {"torch": "2.11.0", "torchvision": "0.26.0"}  # the newest that it lists
_APP = ("app.py", "README.md", "LICENSE", "CHANGELOG.md", "docs/*", "assets/**/*")
_CODE = ("adapt/**/*.py", "adapt/**/*.js", "adapt/**/*.css")
_BUILD_SECONDS = 1800

Files = Mapping[str, Path | bytes]


def add_commands(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(required=True, metavar="WHAT")
    pack = commands.add_parser("pack", help="upload a pack, for --pack OWNER/REPO")
    pack.add_argument("folder", help="the pack")
    pack.add_argument("--public", action="store_true", help="Default: only you can load it.")
    space = commands.add_parser("space", help="host this clone of the app")
    space.add_argument(
        "--hardware",
        default=ZERO_GPU,
        choices=[hardware.value for hardware in SpaceHardware],
        metavar="NAME",
        help=f"Such as cpu-basic or t4-small. Default: {ZERO_GPU} (ZeroGPU), which is free.",
    )
    space.add_argument("--private", action="store_true", help="Default: anyone can open it.")
    space.add_argument("--password", action="store_true", help=f"From {PASSWORD}, or asked for.")
    space.add_argument("--pack", help="A public pack on the Hub, to offer as the default.")
    for sub, command in ((pack, _publish_pack), (space, _publish_space)):
        sub.add_argument("repository", help="OWNER/NAME")
        sub.add_argument("--replace", action="store_true", help="If it exists, replace its files.")
        sub.set_defaults(command=command)


def _pack_files(pack: Pack) -> dict[str, Path]:
    """Only what the manifest names, so that nothing else in the folder is given away."""
    entries = [*pack.manifest.sources.values(), *pack.manifest.ges.values()]
    notes = [name for name in (MANIFEST, "README.md") if (pack.folder / name).is_file()]
    return {e.file: pack.verified(e) for e in entries} | {n: pack.folder / n for n in notes}


def _space_files(hardware: str) -> Files:
    root = ASSETS.parent
    if not (root / "app.py").is_file():
        raise Refusal(
            "A Space is published from a clone of Shift Lab, and this is an installed one."
        )
    found = [file for pattern in _APP + _CODE for file in root.glob(pattern) if file.is_file()]
    files: dict[str, Path | bytes] = {
        file.relative_to(root).as_posix(): file for file in found if not file.name.startswith(".")
    }
    for name in bundled_packs():
        files |= {f"weights/{name}/{n}": file for n, file in _pack_files(open_pack(name)).items()}
    requirements = (root / "requirements.txt").read_text()
    for package, version in _ZERO_GPU_VERSIONS.items() if hardware == ZERO_GPU else ():
        requirements = re.sub(rf"(?m)^{package}>.*", f"{package}=={version}", requirements)
    return files | {"requirements.txt": requirements.encode()}


@contextmanager
def _on_the_hub(repository: str) -> Iterator[HfApi]:
    if not hub.is_repository_name(repository):
        raise Refusal(f"'{repository}' is not a repository's name: write it as OWNER/NAME.")
    if not huggingface_hub.get_token():
        raise Refusal("You are not logged in to the Hub: run 'hf auth login', or set HF_TOKEN.")
    try:
        yield HfApi()
    except Refusal:
        raise
    except Exception as error:  # The client's transport errors share no narrower base.
        said = getattr(error, "server_message", None) or str(error).partition("\n")[0]
        raise Refusal(f"Could not publish {repository}: {said.rstrip('.')}.") from error


def _exists(api: HfApi, options: argparse.Namespace, kind: str) -> bool:
    exists = api.repo_exists(options.repository, repo_type=kind)
    if exists and not options.replace:
        raise Refusal(
            f"{options.repository} exists on the Hub: add --replace to replace its files."
        )
    return exists


def _upload(api: HfApi, repository: str, kind: str, files: Files, ours: tuple[str, ...]) -> None:
    """In one commit, which also removes our outdated files and leaves other people's alone."""
    there = api.list_repo_files(repository, repo_type=kind)
    stale = [name for name in there if name.startswith(ours) and name not in files]
    operations = [CommitOperationAdd(name, content) for name, content in files.items()]
    api.create_commit(
        repository,
        [*operations, *map(CommitOperationDelete, stale)],
        commit_message="Publish from Shift Lab",
        repo_type=kind,
    )


def _publish_pack(options: argparse.Namespace) -> None:
    files, name = _pack_files(open_pack(options.folder)), options.repository
    with _on_the_hub(name) as api:
        if not _exists(api, options, "model"):
            api.create_repo(name, private=not options.public)
        _upload(api, name, "model", files, ("sources/", "ges/"))
    open_pack(name)
    print(f"Published. Use it with --pack {name}")


def _publish_space(options: argparse.Namespace) -> None:
    files, name = _space_files(options.hardware), options.repository
    if options.pack and not open_pack(options.pack).repository:
        raise Refusal("A Space loads its pack from the Hub: publish the pack, and name it here.")
    password = os.environ.get(PASSWORD) if options.password else None
    if options.password and not (password := password or getpass.getpass("The Space's password: ")):
        raise Refusal("The password is empty.")
    with _on_the_hub(name) as api:
        if _exists(api, options, "space"):
            api.request_space_hardware(name, options.hardware)
        else:
            api.create_repo(
                name,
                repo_type="space",
                space_sdk="gradio",
                space_hardware=options.hardware,
                private=options.private,
            )
        if password:
            api.add_space_secret(name, PASSWORD, password)
        if options.pack:
            api.add_space_variable(name, PACK, options.pack)
        _upload(api, name, "space", files, ("adapt/", "weights/"))
        print("Uploaded. Waiting for the build, which takes some minutes.", flush=True)
        stage = api.wait_for_space(name, timeout=_BUILD_SECONDS).stage
        if stage != "RUNNING":
            raise Refusal(f"The Space stopped at {stage}: its page on the Hub has the logs.")
        address = api.space_info(name).host or name
        print(f"The Space runs at {address}. {_try_an_example(address, password)}")


def _try_an_example(address: str, password: str | None) -> str:
    from gradio_client import Client, handle_file

    login = ("publisher", password) if password else None
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(archive := Path(folder, "example.zip"), "w") as example:
            for picture in sorted((SAMPLES / "photograph").glob("*/*"))[::3]:
                example.write(picture, f"{picture.parent.name}/{picture.name}")
        client = Client(address, token=huggingface_hub.get_token(), auth=login, verbose=False)
        settings = json.dumps({"pack": bundled_packs()[0]})
        run = client.predict(handle_file(archive), settings, api_name="/run")
    said = f"It named {run['accuracy']:.0%} of {run['images']} example pictures on {run['device']}."
    return " ".join([said, *run["warnings"]])
