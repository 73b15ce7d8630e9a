"""The whole app as a Space: its settings, its build and a first example."""

import json
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub

from adapt.data.catalogue import SAMPLES
from adapt.errors import Refusal
from adapt.models.pack import bundled_packs
from adapt.publishing import repository, space_files
from adapt.publishing.repository import Repository
from adapt.publishing.space_files import ZERO_GPU

PASSWORD, PACK = "SHIFT_LAB_PASSWORD", "SHIFT_LAB_PACK"
SLEEP_SECONDS = 3600  # without visitors, after which billed hardware rests
_FREE = (ZERO_GPU, "cpu-basic")
_BUILD_SECONDS = 1800
_START_SECONDS = 60  # in which the Hub may still report the last build


@dataclass(frozen=True)
class Space:
    name: str
    hardware: str | None  # None keeps that of a Space that exists
    is_private: bool
    password: str | None
    pack: str | None


def publish(space: Space, may_replace: bool) -> None:
    files = space_files.app_files()
    with repository.opened(space.name, "space", may_replace) as there:
        hardware = _update(there, space) if there.exists else _create(there, space)
        if space.password:
            there.api.add_space_secret(space.name, PASSWORD, space.password)
        if space.pack:
            there.api.add_space_variable(space.name, PACK, space.pack)
        commit = there.upload(
            {**files, **space_files.configuration(hardware)}, ("adapt/", "weights/")
        )
    print("Published. Waiting for the build, which takes some minutes.", flush=True)
    page = f"{there.api.endpoint}/spaces/{space.name}"
    try:
        stage = _built(there, commit)
        info = there.api.space_info(space.name)
    except Exception as error:  # The client's transport errors share no narrower base.
        cause = repository.cause_of(error)
        raise Refusal(
            f"The files are published, but the build was lost from view ({cause}): see {page}."
        ) from error
    if stage != "RUNNING":
        raise Refusal(f"The files are published, but the Space is at {stage}: {page} has the logs.")
    address = info.host or space.name
    print(f"The Space runs at {page}, and directly at {address}.")
    print(_whom_to_give(hardware, bool(info.private)))
    print(_try_an_example(address, space.password))


def _create(there: Repository, space: Space) -> str:
    hardware = space.hardware or ZERO_GPU
    there.api.create_repo(
        space.name,
        repo_type="space",
        space_sdk="gradio",
        space_hardware=huggingface_hub.SpaceHardware(hardware),
        space_sleep_time=None if hardware in _FREE else SLEEP_SECONDS,
        private=space.is_private,
    )
    return hardware


def _update(there: Repository, space: Space) -> str:
    """Changes only what was asked for, and never makes a private Space public."""
    if space.is_private:
        there.set_private(True)
    runtime = there.api.get_space_runtime(space.name)
    had = runtime.requested_hardware or runtime.hardware or "cpu-basic"
    hardware = space.hardware or had
    if hardware != had:
        sleep = None if hardware in _FREE else SLEEP_SECONDS
        wanted = huggingface_hub.SpaceHardware(hardware)
        there.api.request_space_hardware(space.name, wanted, sleep_time=sleep)
    elif hardware not in _FREE and runtime.sleep_time is None:
        there.api.set_space_sleep_time(space.name, SLEEP_SECONDS)
    return hardware


def _built(there: Repository, commit: str) -> str:
    """The stage at which this commit's build ends. The Hub goes on reporting the last one's."""
    started, has_begun = time.monotonic(), False
    while True:
        runtime = there.api.get_space_runtime(there.name)
        stage, built, waited = (
            str(runtime.stage),
            runtime.raw.get("sha"),
            time.monotonic() - started,
        )
        is_under_way = stage.endswith(("BUILDING", "STARTING"))
        has_begun |= is_under_way or waited > _START_SECONDS
        is_ours = built == commit if built and stage == "RUNNING" else has_begun
        if is_ours and not is_under_way:
            return stage
        if waited > _BUILD_SECONDS:
            raise TimeoutError(f"it had not ended after {_BUILD_SECONDS // 60} minutes")
        time.sleep(1)


def _whom_to_give(hardware: str, is_private: bool) -> str:
    if is_private:
        return "It is private, so only you can open it; its settings on the Hub can change that."
    if hardware == ZERO_GPU:
        return (
            "Give a class the first address, and have them sign in to the Hub: each then spends "
            "their own GPU quota. At the direct address, everyone on one network shares one small "
            "quota; give it only to those whose browser cannot enter the password at the first."
        )
    return "Give a class the direct address."


def _try_an_example(address: str, password: str | None) -> str:
    from gradio_client import Client, handle_file  # only this needs a part of Gradio

    login = ("publisher", password) if password else None
    with tempfile.TemporaryDirectory() as folder:
        with zipfile.ZipFile(archive := Path(folder, "example.zip"), "w") as example:
            for picture in sorted((SAMPLES / "photograph").glob("*/*"))[::3]:
                example.write(picture, f"{picture.parent.name}/{picture.name}")
        try:
            client = Client(address, token=huggingface_hub.get_token(), auth=login, verbose=False)
            settings = json.dumps({"pack": bundled_packs()[0]})
            run = client.predict(handle_file(archive), settings, api_name="/run")
        except Exception as error:  # The client's transport errors share no narrower base.
            return (
                f"An example could not be sent to it ({repository.cause_of(error)}), as happens "
                "when it keeps an earlier password, or is private and has one. Try it yourself."
            )
    said = f"It named {run['accuracy']:.0%} of {run['images']} example pictures on {run['device']}."
    return " ".join([said, *run["warnings"]])
