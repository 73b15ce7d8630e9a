import functools
import hashlib
import json
import shutil
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
import torch
from safetensors.torch import load_file, save_file

import adapt
from adapt import Refusal
from adapt.backend import Backend
from adapt.data import catalogue, hub
from adapt.models.loader import load_model
from adapt.models.pack import bundled_packs, open_pack
from adapt.paths import WEIGHTS
from adapt.training.examples import Examples, puzzle_accuracy

PHOTO = "sources/photo.safetensors"


@pytest.fixture
def copy(tmp_path):
    folder = tmp_path / "pack"
    (folder / "sources").mkdir(parents=True)
    for name in ("pack.json", PHOTO):
        shutil.copy(WEIGHTS / "pacs-resnet18" / name, folder / name)
    return folder


def edit_manifest(folder, change):
    manifest = json.loads((folder / "pack.json").read_text())
    change(manifest)
    (folder / "pack.json").write_text(json.dumps(manifest))


def rehash(folder):
    edit_manifest(folder, lambda m: m["sources"]["photo"].update(sha256=hub.digest(folder / PHOTO)))


def load_photo(name):
    return load_model(open_pack(name), "sources", "photo", Backend())


def publish(server, folder):
    for name in ("pack.json", PHOTO):
        server.files["someone/pack", name] = (folder / name).read_bytes()


def test_a_pack_of_format_1_opens_whole():
    # Written by version 0.1.0. It must open in every later release: never regenerate it.
    folder = Path(__file__).parent / "pack-format-1"
    stored = json.loads((folder / "pack.json").read_text())
    assert open_pack(folder).manifest.model_dump(mode="json", exclude_unset=True) == stored
    assert adapt.classify("sample:emoji", pack=folder, sources="photo", limit=2).images == 2
    result = adapt.classify("sample:photograph", pack=folder, sources="photo", method="average")
    assert result.accuracy >= 0.75


def test_bundled_packs_are_whole_and_small():
    assert bundled_packs() == ["pacs-resnet18", "pacs-resnet50"]
    for pack in map(open_pack, bundled_packs()):
        assert (pack.folder / "README.md").is_file()
        for entry in [*pack.manifest.sources.values(), *pack.manifest.ges.values()]:
            assert hub.digest(pack.folder / entry.file) == entry.sha256
    sizes = [path.stat().st_size for path in WEIGHTS.rglob("*")]
    assert max(sizes) < 10e6
    assert sum(sizes) < 90e6


def test_the_decoded_models_recognise_emoji():
    for method in ("average", "ges"):
        assert adapt.classify("sample:emoji", method=method, limit=16).accuracy >= 0.75


def test_the_bundled_ges_models_solve_puzzles(pack):
    emoji = catalogue.named_target("sample:emoji", pack.classes).pictures
    examples = Examples.of(emoji, pack.size("ges"), pack.classes)
    for name in pack.manifest.ges:
        model = load_model(pack, "ges", name, Backend())
        assert puzzle_accuracy(model, examples) >= 0.15, name  # chance is 1 in 30


def test_a_folder_and_the_hub_give_the_same_weights(copy, local_hub, sources):
    publish(local_hub, copy)
    for model in (load_photo(copy), load_photo("someone/pack")):
        assert all(torch.equal(model.weights[key], own) for key, own in sources[0].weights.items())
    local_hub.files.clear()
    local_hub.shutdown()
    local_hub.server_close()
    assert open_pack("someone/pack").name == "pacs-resnet18"  # from the cache


def test_a_cut_off_download_says_what_to_do_and_can_be_tried_again(copy, local_hub):
    publish(local_hub, copy)
    pack = open_pack("someone/pack")
    local_hub.cuts_off = True
    with pytest.raises(Refusal, match="try again"):
        load_model(pack, "sources", "photo", Backend())
    local_hub.cuts_off = False
    assert load_model(pack, "sources", "photo", Backend()).name == "photo"


def test_a_damaged_cache_is_mended_and_a_wrong_file_refused(local_hub):
    local_hub.files["someone/pack", "file"] = b"weights"
    fetch = functools.partial(hub.download, "someone/pack", "file", "2" * 40)
    right = hashlib.sha256(b"weights").hexdigest()
    fetch(sha256=right).write_bytes(b"rotten")
    assert fetch(sha256=right).read_bytes() == b"weights"
    fetch(sha256=right)
    assert len(local_hub.downloads) == 2
    with pytest.raises(Refusal, match="does not match its hash"):
        fetch(sha256="0" * 64)


def test_a_hub_that_hangs_is_announced_and_given_up(copy, local_hub, monkeypatch, capsys):
    monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10)
    assert hub.PATIENCE < 30
    monkeypatch.setattr(hub, "PATIENCE", 1)
    publish(local_hub, copy)
    open_pack("someone/pack")
    local_hub.answers.clear()
    try:
        with pytest.raises(Refusal, match="check the connection"):
            open_pack("someone/other")
        assert "Contacting the Hugging Face Hub" in capsys.readouterr().err
        assert open_pack("someone/pack").name == "pacs-resnet18"  # from the cache
    finally:
        local_hub.answers.set()


def test_unknown_packs(local_hub, tmp_path):
    for name, words in (
        ("nobody/nothing", "check the name"),
        ("nothing", "no pack"),
        (tmp_path, "no pack.json"),
    ):
        with pytest.raises(Refusal, match=words):
            open_pack(name)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda m: m.update(format=2, novelty=1), "format version 2"),
        (lambda m: m.pop("classes"), "classes"),
        (lambda m: m.update(classes=["dog", "Dog"]), "same name"),
        (lambda m: m.update(classes=["a", "b"]), "has shape"),
        (lambda m: m["backbone"].update(revision="main"), "revision"),
        (lambda m: m["sources"]["photo"].update(file="../other.safetensors"), "file"),
        (lambda m: m["sources"]["photo"].update(file="model.pt"), "file"),
        (lambda m: m["sources"]["photo"].update(sha256="0" * 64), "hash"),
    ],
)
def test_bad_manifests(copy, change, words):
    edit_manifest(copy, change)
    with pytest.raises(Refusal, match=words):
        load_photo(copy)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.pop("bn.bias"), "lacks the tensor bn.bias"),
        (lambda t: t.update(extra=torch.ones(1)), "unknown tensor extra"),
        (lambda t: t.pop("backbone.conv1.weight.step"), "do not fit"),
        (lambda t: t["bn.bias"].fill_(float("nan")), "not finite"),
    ],
)
def test_bad_checkpoints(copy, change, words):
    tensors = {key: tensor.clone() for key, tensor in load_file(copy / PHOTO).items()}
    change(tensors)
    save_file(tensors, copy / PHOTO)
    rehash(copy)
    with pytest.raises(Refusal, match=words):
        adapt.classify("sample:emoji", pack=copy, method="tepla", sources="photo", limit=2)


def test_a_pickle_is_not_loaded(copy):
    torch.save({"bn.bias": torch.ones(1)}, copy / PHOTO)
    rehash(copy)
    with pytest.raises(Refusal, match="not a safetensors file"):
        load_photo(copy)


def test_pacs_from_the_hub(local_hub, small_pack, tmp_path):
    def row(domain, label, name):
        data = min((catalogue.SAMPLES / "emoji" / name).iterdir()).read_bytes()
        return {"image": {"bytes": data, "path": "pic_001.jpg"}, "domain": domain, "label": label}

    rows = [row("cartoon", 5, "house"), row("photo", 4, "horse"), row("cartoon", 0, "dog")]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "pacs.parquet")
    place = ("datasets/flwrlabs/pacs", "data/train-00000-of-00001.parquet")
    local_hub.files[place] = Path(tmp_path / "pacs.parquet").read_bytes()
    result = adapt.classify("pacs:cartoon", pack=small_pack, order="as-given")
    catalogue.named_target.cache_clear()
    assert [(p.file, p.label) for p in result.predictions] == [
        ("dog/pic_001.jpg", "dog"),
        ("house/pic_001.jpg", "house"),
    ]
    assert result.left_out_sources == ["cartoon"]
    assert "394113073258ead631f617d2e13bb377c0715c4b" in local_hub.downloads[0]
