"""Folders, zips and label lists as people really have them."""

import io
import json
import unicodedata
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from adapt import Refusal
from adapt.data import images
from adapt.data.entries import BUNDLE_SIGNATURE
from adapt.data.layout import SeveralDomains
from adapt.data.names import Vocabulary
from adapt.data.target import read_target

CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")


def png(shade=0):
    return images.encode(Image.radial_gradient("L").resize((8 + shade, 8)), "PNG")


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def store(root, files, container):
    path = root / "set"
    if container == "zip":
        path.write_bytes(zipped(files))
    elif container == "bundle":
        index = json.dumps([[name, len(data)] for name, data in files.items()]).encode()
        path.write_bytes(BUNDLE_SIGNATURE + index + b"\n" + b"".join(files.values()))
    else:
        for name, data in files.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


@pytest.fixture
def read(tmp_path_factory):
    """read(*pictures, **other files)"""

    def read(*names, extra=None, container="zip", domain=None, classes=CLASSES):
        files = {name: png(number) for number, name in enumerate(names)}
        files |= {k: v.encode() if isinstance(v, str) else v for k, v in (extra or {}).items()}
        return read_target(store(tmp_path_factory.mktemp("in"), files, container), classes, domain)

    return read


def labels(target):
    return [(picture.file, picture.label) for picture in target.pictures]


SPELLINGS = [str, str.upper, str.title, lambda name: f"{name}s", lambda name: f" {name} "]
JUNK = ["__MACOSX/dog/._0.png", ".DS_Store", "dog/._0.png", "dog/Thumbs.db", "dog/desktop.ini"]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(CLASSES), min_size=1, max_size=6), st.data())
def test_how_a_set_is_saved_never_matters(tmp_path_factory, classes, data):
    clean = {f"{name}/{number}.png": png(number) for number, name in enumerate(classes)}
    wrapper = data.draw(st.sampled_from(["", "Meine Bilder/", "a/画像/"]))
    spell = {name: data.draw(st.sampled_from(SPELLINGS))(name) for name in CLASSES}
    suffix = data.draw(st.sampled_from([".png", ".PNG", ".jpg", ""]))
    messy = {f"{wrapper}{spell[name]}/{n}{suffix}": png(n) for n, name in enumerate(classes)}
    messy |= {wrapper + name: b"junk" for name in data.draw(st.lists(st.sampled_from(JUNK)))}
    messy = dict(data.draw(st.permutations(list(messy.items()))))
    container = data.draw(st.sampled_from(["zip", "folder", "bundle"]))
    expected, found = (
        read_target(store(tmp_path_factory.mktemp("in"), files, kind), CLASSES)
        for files, kind in ((clean, "folder"), (messy, container))
    )
    assert [p.label for p in expected.pictures] == sorted(classes)
    assert [(p.digest, p.label) for p in found.pictures] == [
        (p.digest, p.label) for p in expected.pictures
    ]
    assert not found.skipped


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("alarm clocks", "Alarm_Clock"),
        ("People", "person"),
        ("knives", "knife"),
        ("glasses", "glasses"),
        ("cat", None),
    ],
)
def test_names(written, name):
    assert Vocabulary(["Alarm_Clock", "person", "knife", "glass", "glasses"]).find(written) == name


def test_twins_strays_and_unreadable_files(read):
    extra = {
        "house/a.png": png(0),
        "notes.txt": "hello",
        "dog/cut.png": png()[:60],
        "dog/v.mp4": b"x",
        "horse/": b"",
    }
    target = read("dog/a.png", "loose.png", "cat/a.png", "dog/puppies/b.png", extra=extra)
    assert labels(target) == [
        ("cat/a.png", None),
        ("dog/a.png", "dog"),
        ("dog/puppies/b.png", "dog"),
        ("house/a.png", "house"),
        ("loose.png", None),
    ]
    reasons = {skipped.file: skipped.reason for skipped in target.skipped}
    assert reasons == {
        "dog/cut.png": "damaged or cut off",
        "dog/v.mp4": "a video",
        "notes.txt": "not an image",
    }
    assert target.unknown_labels == {"cat": 1}
    assert target.relabelled({"Cat": "horses"}, CLASSES).pictures[0].label == "horse"
    with pytest.raises(Refusal, match="not one of the classes"):
        target.relabelled({"cat": "tiger"}, CLASSES)


def test_a_wrapper_named_like_a_class_labels_nothing_below_it(read):
    assert labels(read("house/cat/a.png", "house/dog/a.png")) == [
        ("house/cat/a.png", None),
        ("house/dog/a.png", "dog"),
    ]


def test_zip_names_from_macos_and_windows(tmp_path):
    decomposed = unicodedata.normalize("NFD", "dog/café.png").encode()
    placeholders = {"x" * len(decomposed): decomposed, "y" * 11: "house\\ü.png".encode("cp437")}
    data = zipped({name: png() for name in [*placeholders, "../../horse/猫.png"]})
    for placeholder, name in placeholders.items():  # neither system sets the UTF-8 flag
        data = data.replace(placeholder.encode(), name)
    (tmp_path / "a.zip").write_bytes(data)
    found = labels(read_target(tmp_path / "a.zip", CLASSES))
    assert found == [("dog/café.png", "dog"), ("horse/猫.png", "horse"), ("house/ü.png", "house")]
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


def test_a_link_back_up_does_not_loop(tmp_path):
    folder = store(tmp_path, {"dog/a.png": png(), "house/a.png": png()}, "folder")
    (folder / "dog" / "again").symlink_to(folder)
    (folder / "house" / "gone.png").symlink_to(folder / "nowhere")
    assert len(read_target(folder, CLASSES).pictures) == 2


def test_several_domains_are_listed_and_one_is_chosen(read):
    names = [
        f"PACS/{domain}/{label}/a.png"
        for domain in ("cartoon", "photo")
        for label in ("dog", "house")
    ]
    with pytest.raises(SeveralDomains, match="cartoon, photo"):
        read(*names, extra={"README.md": "about"})
    chosen = read(*names, domain="Cartoon")
    assert [file for file, _ in labels(chosen)] == names[:2]
    assert "cartoon" in chosen.folder_names
    assert "photo" not in chosen.folder_names
    assert len(read(*names, domain="all").pictures) == 4
    assert len(read("2023/june/a.png", "2024/may/a.png").pictures) == 2  # albums, not domains


@pytest.mark.parametrize(
    "table",
    [
        "file,label\nb.png,house\na.png,dog\n",
        "\ufeffFile Name;Label;Note\r\nB.PNG;Houses;1,5\r\n;;\r\n./a.png; DOG ;\r\n",
        'My pictures\n\n"label","file_name"\n"house","b.png"\n\n"dog","a.png"',
        "sep=;\npath;class\nC:\\Users\\me\\b.png;house\na;dog\n",
        "file,label,note\nb.png,house,caf\xe9\na.png,dog,\n".encode("cp1252"),
    ],
)
def test_tables_give_labels_and_order(read, table):
    target = read("x/a.png", "x/b.png", "x/c.png", extra={"x/Labels.CSV": table})
    assert labels(target) == [("x/b.png", "house"), ("x/a.png", "dog"), ("x/c.png", None)]
    assert not target.skipped


@pytest.mark.parametrize(
    "listing",
    [
        "sketch/house/a.png 6\nsketch/dog/a.png 1\n",
        "/home/x/PACS/kfold/sketch/house/a.png 5\r\n\r\n/home/x/PACS/kfold/sketch/dog/a.png 0\r\n",
    ],
)
def test_the_lists_that_pacs_comes_with(read, listing):
    other = "photo/dog/a.png 1\nphoto/house/a.png 6\n"
    target = read(
        "sketch/dog/a.png", "sketch/house/a.png", extra={"sketch.txt": listing, "photo.txt": other}
    )
    assert labels(target) == [("sketch/house/a.png", "house"), ("sketch/dog/a.png", "dog")]


@pytest.mark.parametrize(
    "extra",
    [
        {"labels.csv": "file,label\nd.png,0\nh.png,1"},
        {"labels.csv": "file;label\nd.png;9.0\nh.png;2.0"},
        {"ratings.txt": "h.png 3\nd.png 7"},
        {"ratings.txt": "h.png 3\nd.png 3"},
        {"ratings.txt": "d.png 1\nh.png 0", "classes.txt": "dog\nhorse"},
        {"notes.txt": "d.png 7\nis my favourite"},
        {"README.txt": "Photos from example.com 2024\nAll rights reserved."},
    ],
)
def test_numbers_and_stray_texts_never_spoil_class_folders(read, extra):
    found = labels(read("dog/d.png", "horse/h.png", extra=extra))
    assert found == [("dog/d.png", "dog"), ("horse/h.png", "horse")]


def test_a_readme_does_not_block_unlabelled_pictures(read):
    target = read("a.png", extra={"README.txt": "From example.com 2024\nAll rights reserved."})
    assert [(skipped.file, skipped.reason) for skipped in target.skipped] == [
        ("README.txt", "not an image")
    ]


@pytest.mark.parametrize(
    ("names", "listing"),
    [
        ("horse\ncat\nDogs\n", "a.png 2\nb.png 0"),
        ("\ufeffhorse\r\ncat\r\n\r\ndog", "a.png 3\nb.png 1"),
        ("7: dog\n5: horse", "a.png 7\nb.png 5"),
    ],
)
def test_a_file_of_names_names_the_numbers(read, names, listing):
    target = read("a.png", "b.png", extra={"Classes.txt": names, "list.txt": listing})
    assert (labels(target), target.skipped) == ([("a.png", "dog"), ("b.png", "horse")], ())


def test_a_file_of_names_names_numbered_folders(read):
    target = read("0/a.png", "1/a.png", extra={"classes.txt": "horse\ndog"})
    assert [picture.label for picture in target.pictures] == ["horse", "dog"]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"labels.csv": "file,label\na.png,0\nb.png,0"}, "do not follow the class folders"),
        ({"labels.csv": "file,label\na.png,1", "classes.txt": "cat\nhouse"}, "at 0 or at 1"),
        ({"labels.csv": "file,label\na.png,5", "classes.txt": "dog\nhorse"}, "do not fit"),
    ],
)
def test_numbers_that_could_mean_two_things_are_refused(read, extra, words):
    with pytest.raises(Refusal, match=words):
        read("dog/a.png", "horse/b.png", extra=extra)


@pytest.mark.parametrize("method", ["ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA", "ZIP_ZSTANDARD"])
def test_a_damaged_list_in_any_zip_is_named(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", getattr(zipfile, method)) as archive:
        archive.writestr(
            "labels.csv", "file,label\n" + "".join(f"{n}.png,dog\n" for n in range(99))
        )
        archive.writestr("0.png", png())
    data = (tmp_path / "a.zip").read_bytes()
    (tmp_path / "a.zip").write_bytes(data[:50] + b"\xff" * 20 + data[70:])
    with pytest.raises(Refusal, match=r"labels\.csv is damaged"):
        read_target(tmp_path / "a.zip", CLASSES)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("list.txt", "a.png 0\na.png 3", "have no names"),
        ("labels.csv", "file,label\na.png,0", "have no names"),
        ("list.txt", "a.png 0\nx/b.png", "is not a path and a class index"),
        ("labels.csv", "a.png,dog", "needs a header"),
        ("labels.csv", "file,label\nq.png,dog", "None of the files"),
        ("labels.csv", "file,label\nb.png,dog", "could be x/b.png or y/b.png"),
        ("labels.csv", "file,label\na.png,dog\na.png,horse", "both 'dog' and 'horse'"),
        ("metadata.csv", "file,label\né.png,dog".encode("cp1252"), "UTF-8"),
        ("metadata.csv", "file,label\na.png,dog".encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_lists_are_refused(read, name, content, words):
    with pytest.raises(Refusal, match=words):
        read("a.png", "x/b.png", "y/b.png", extra={name: content})


def test_a_listed_file_that_is_absent_is_reported(read):
    target = read("a.png", extra={"labels.csv": "file,label\na.png,dog\ngone.png,dog"})
    assert [skipped.file for skipped in target.skipped] == ["gone.png"]


def encrypted():
    data = bytearray(zipped({"dog/a.png": png()}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (zipped({}), "is empty"),
        (zipped({"dog/a.png": png()})[:-30], "cut off"),
        (encrypted(), "encrypted"),
        (zipped({"a.txt": b"hi"}), "no readable picture"),
        (b"%PDF-1.7\n", "is a PDF"),
        (b"\0\0\0\x20ftypisom\0\0\2\0", "is a video"),
        (b"", "empty file"),
        (BUNDLE_SIGNATURE + b'[["a.png", 99]]\nshort', "cut off"),
    ],
)
def test_what_cannot_be_read_gets_one_sentence(tmp_path, data, words):
    (tmp_path / "input").write_bytes(data)
    with pytest.raises(Refusal, match=words):
        read_target(tmp_path / "input", CLASSES)


@pytest.mark.parametrize(("variable", "value"), [("PICTURES", "2"), ("UNPACKED_GB", "0.0000001")])
@pytest.mark.parametrize("container", ["zip", "folder"])
def test_limits_refuse_before_anything_is_decoded(read, monkeypatch, container, variable, value):
    monkeypatch.setenv(f"SHIFT_LAB_MAX_{variable}", value)
    monkeypatch.setattr(images, "decode", pytest.fail)
    with pytest.raises(Refusal, match=f"over the limit .*{variable}"):
        read("a.png", "b.png", "c.png", container=container)
