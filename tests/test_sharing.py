"""Links and saved runs."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adapt import Refusal
from adapt.evaluation.result import read_saved_run
from adapt.methods import METHODS
from adapt.report import run_files
from adapt.serving.links import TABS, Link, read_link
from adapt.serving.streams import Seen
from adapt.settings import Settings, schema
from adapt.ui import stream_view

# Written by version 0.1.0. It must open in every later release: never regenerate it.
FORMAT_1 = (Path(__file__).parent / "saved-run-format-1.json").read_bytes()

names = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12)
shares = st.floats(0, 1)
FIELDS = {
    "method": st.sampled_from([None, *METHODS]),
    "pack": names,
    "model": st.lists(names, max_size=2).map(tuple),
    "classes": st.lists(names, max_size=3).map(tuple),
    "sources": st.none() | st.lists(names, max_size=3).map(tuple),
    "batch_size": st.integers(1, 128),
    "iterations": st.integers(0, 50),
    "limit": st.none() | st.integers(1, 10**6),
    "seed": st.integers(0, 2**32 - 1),
    "rate": st.none() | shares,
    "momentum": shares,
    "restore": shares,
    "scrambles": st.none() | st.integers(2, 256),
    "severity": shares,
    "joins": st.lists(st.tuples(names, st.integers(0, 99)), max_size=2).map(tuple),
    "domain": st.none() | names,
    "labels": st.lists(st.tuples(names, names), max_size=2).map(tuple),
}
FIELDS |= {name: st.sampled_from(f["enum"]) for name, f in schema().items() if "enum" in f}
FIELDS |= {name: st.booleans() for name, f in schema().items() if f["type"] == "boolean"}


def test_every_setting_is_generated():
    assert FIELDS.keys() == schema().keys()


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.builds(Settings, **FIELDS), st.sampled_from(TABS), st.none() | names)
def test_settings_survive_links_and_saved_runs(chosen, tab, data):
    link = Link(tab, data, chosen)
    assert read_link(link.query()) == link
    run = read_saved_run(FORMAT_1).model_copy(update={"settings": chosen}).signed(data or "", tab)
    assert read_saved_run(run_files.tables(run)["run.json"]) == run


def test_a_link_holds_a_race_a_lesson_or_a_room():
    link = Link("learn", None, Settings(seed=2), ("tent", "norm"), "1-é &", (0, 2), "ABC234")
    assert read_link(link.query()) == link


def test_a_link_of_format_1_opens():
    query = 'v=1&tab=folder&data=sample:emoji&method=tepla&sources=["photo"]&seed=3&__theme=dark'
    assert read_link(query) == Link(
        "folder", "sample:emoji", Settings(method="tepla", sources=("photo",), seed=3)
    )
    assert read_link("__theme=dark") is None


def test_a_saved_run_of_format_1_opens_whole():
    opened = json.loads(read_saved_run(FORMAT_1).model_dump_json(exclude_unset=True))
    stored = json.loads(FORMAT_1)
    assert opened.pop("settings").items() >= stored.pop("settings").items()
    assert opened == stored
    assert "Plot of accuracy" in stream_view.details(
        [Seen(read_saved_run(FORMAT_1), [])], True, "folder"
    )


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("v=2&tab=class", "format version 2"),
        ("v=x&tab=folder", "damaged"),
        ("tab=attic", "names a tab"),
        ("tab=folder&batch_size=99999", "over the limit"),
        ("tab=folder&rate=nan", "finite"),
        ('tab=folder&sources=["pho', "cut off"),
    ],
)
def test_bad_links(query, words):
    with pytest.raises(Refusal, match=words):
        read_link(query)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda run: run.update(format=2), "format version 2"),
        (lambda run: run.pop("format"), "not a saved run"),
        (lambda run: run["predictions"].pop(), "do not add up"),
        (lambda run: run.update(accuracy=0.123), "does not match"),
        (lambda run: run["predictions"][0].update(prediction="cat"), "not one of its classes"),
        (lambda run: run["steps"][0]["gradient_norms"].update(moon=1), "names a source"),
        (lambda run: run["settings"].update(seed=-1), "seed"),
    ],
)
def test_bad_saved_runs(change, words):
    run = json.loads(FORMAT_1)
    change(run)
    with pytest.raises(Refusal, match=words):
        read_saved_run(json.dumps(run).encode())


def test_names_are_not_formulas_in_plots():
    hostile = FORMAT_1.replace(b'"dog"', rb'"$\\frac{$"').replace(b'"photo"', rb'"_$\\oops$"')
    assert all(
        png.startswith(b"\x89PNG") for png in run_files.figures(read_saved_run(hostile)).values()
    )
