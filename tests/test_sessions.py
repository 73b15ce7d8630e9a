"""Each tab's session under random use. After every action, the page's rules must hold:

1. What runs is what is shown.
2. What is saved or linked is the result on screen, whole.
3. A result whose inputs have changed is cleared or marked.
4. Choosing the same value again changes nothing.
5. Nothing is lost or doubled, and the page says when the server has forgotten something.
"""

import base64
import functools
import itertools
import json
import random
import shutil
import time
from pathlib import Path

import pytest
from PIL import Image

import adapt
from adapt.data import images
from adapt.data.catalogue import SAMPLES
from adapt.evaluation.result import read_saved_run
from adapt.methods import METHODS
from adapt.serving import visitors
from adapt.serving.links import read_link
from adapt.serving.service import Service
from adapt.serving.sessions.image import samples
from adapt.serving.sessions.session import Identity
from adapt.teaching.lessons import Lesson

DOGS = sorted((SAMPLES / "doodle" / "dog").iterdir())[:3]
DRAWINGS = [f"data:image/png;base64,{base64.b64encode(f.read_bytes()).decode()}" for f in DOGS]
TEXTS = {"name": ["Ada", "<b>Bo</b>"], "answer": ["", "It got better.\nReally."]}
SEEDS, ACTIONS = range(3), 70


@pytest.fixture(scope="module")
def service(small_pack, tmp_path_factory):
    service = Service([small_pack], cache=tmp_path_factory.mktemp("cache"))
    service.upload_folder = tmp_path_factory.mktemp("uploads")
    lesson = {
        **dict.fromkeys(("title", "question", "explanation", "answer"), "Yes"),
        "guesses": ["Yes", "No"],
        "settings": {"data": "sample:emoji", "pack": "small", "sources": "photo", "limit": 4},
        "runs": {"one": {"method": "norm"}, "other": {"method": "average"}},
        "claims": [{"text": "Some are right.", "of": ["one", "accuracy"], "at_least": 0}],
    }
    grids = {"a": {"shift": ["none", "blur"]}, "b": {"batch_size": [2, 3], "limit": [4, 5]}}
    service.lessons = {name: Lesson(name=name, grid=grid, **lesson) for name, grid in grids.items()}
    return service


@pytest.fixture(autouse=True)
def quick_replays(monkeypatch):
    monkeypatch.setattr("adapt.serving.streams.REPLAY_SECONDS", 0.01)


@functools.cache
def alone(path, settings):
    """By the Python API, which knows nothing of sessions."""
    result = adapt.classify(path, **json.loads(settings))
    return [
        (p.label, p.prediction, pytest.approx(p.confidence, abs=1e-4)) for p in result.predictions
    ]


def answers(result):
    return [(p.label, p.prediction, p.confidence) for p in result.predictions]


class Page:
    """Stands for the browser. It remembers what its visitor chose, apart from the session."""

    def __init__(self, service, tab, browser="a browser"):
        self.service, self.tab, self.identity = service, tab, Identity(f"page {id(self)}", browser)
        self.server, self._numbers = visitors.Visitors(service), itertools.count(1)
        self.visitor = self.server.admit(self.identity, "", None)
        self.chosen, self.last = {}, None

    @property
    def session(self):
        return self.visitor.sessions[self.tab]

    def do(self, action, *given):
        self.last = (next(self._numbers), self.tab, action, *given)
        return self.visitor.do(*self.last)

    def choose(self, name, value):
        self.do("set", name, value)
        self.chosen[name] = value

    def upload(self, file):
        path = self.service.upload_folder / f"hash of {file.name}" / file.name
        path.parent.mkdir(exist_ok=True)
        self.do("upload", str(shutil.copy(file, path)))

    def settle(self):
        deadline = time.monotonic() + 60
        self.visitor.refresh()
        while self.visitor.is_busy:
            assert time.monotonic() < deadline
            time.sleep(0.002)
            self.visitor.refresh()

    def saved(self):
        """Without a trace, so that looking changes nothing."""
        try:
            return read_saved_run(self.session.save().data)
        except adapt.Refusal:
            return None

    def state(self):
        return self.visitor.forms(), self.saved(), self.session.link, self.session.is_stale

    def forget(self):
        self.settle()
        forms = json.loads(json.dumps(self.visitor.forms()))
        self.server.forget(self.identity.page)
        self.visitor, self.last = self.server.admit(self.identity, "", forms), None
        assert (self.visitor.notice, self.saved()) == (visitors.FORGOTTEN, None)

    def fall_silent(self):
        self.visitor.leave()
        self.visitor.refresh()

    def settings(self, *names, **more):
        values = {name: self.session.value(name) for name in names} | more
        method = METHODS[values["method"]]
        kept = {k: v for k, v in values.items() if v != "" and not method.ignores(k)}
        return json.dumps(kept | {"pack": str(self.service.pack("small").folder)})


def use_at_random(page, seed, choices, actions, check):
    """`check` is given the result on screen whenever that is not marked as an earlier one."""
    chance, checked = random.Random(seed), 0
    common = [page.forget, page.fall_silent, lambda: page.do("make_link")]
    for _ in range(ACTIONS):
        if chance.random() < 0.4:
            name = chance.choice([*choices, *TEXTS])
            page.choose(name, chance.choice((choices | TEXTS)[name]))
        else:
            chance.choice([*actions, *common])()
        assert page.visitor.notice in ("", visitors.FORGOTTEN)
        if chance.random() < 0.25:
            continue  # the visitor does not wait
        page.settle()
        before = page.state()
        for name in choices:
            page.session.do("set", name, page.session.value(name))
        if page.last:
            page.visitor.do(*page.last)
        page.settle()
        assert page.state() == before  # rules 4 and 5
        typed = {name: page.chosen.get(name, "") for name in TEXTS}
        assert {name: page.session.value(name) for name in TEXTS} == typed
        if saved := before[1]:
            assert {"name": saved.name, "answer": saved.answer} == typed
            if link := page.session.link:
                check_link(read_link(link.query()), saved)
            if not page.session.is_stale:
                check(saved)
                checked += 1
    page.server.forget(page.identity.page)
    assert checked >= 3


def check_link(link, saved):
    if link.tab in ("learn", "class"):
        return
    assert (link.settings.method, link.settings.shift) == (saved.method, saved.settings.shift)
    if link.tab == "folder":
        assert (link.data, link.settings.sources) == (saved.data, saved.settings.sources)
        assert link.settings.batch_size == saved.settings.batch_size
    else:
        assert link.settings.iterations == saved.settings.iterations


@pytest.mark.parametrize("seed", SEEDS)
def test_a_folder(service, make_folder, tmp_path, seed):
    folder = make_folder(f"set{seed}/photo", dog=2, house=2, horse=1)
    (folder / "horse").rename(folder / "pony")
    archive = Path(shutil.make_archive(tmp_path / f"set{seed}", "zip", folder.parent))
    (broken := tmp_path / "broken.zip").write_bytes(b"PK\3\4")
    page = Page(service, "folder")
    page.choose("limit", "5"), page.choose("batch_size", 2)
    choices = {
        "data": ["sample:emoji", "sample:clipart"],
        "method": ["norm", "tent"],
        "sources": [["sketch"], ["photo", "sketch"]],
        "rivals": [[], ["average"]],
        "batch_size": [2, 3, -1],
        "shift": ["none", "blur"],
    }
    clicks = ["run"] * 4 + ["step"] * 3 + ["pause", "stop", "reset"]
    actions = [functools.partial(page.do, click) for click in clicks]
    actions += [lambda: page.upload(archive), lambda: page.upload(broken)]
    actions += [lambda: (page.do("set", "known", "horse"), page.do("map_label"))]
    actions += [lambda: page.do("unmap_label", "pony")]

    def check(saved):
        session = page.session
        for name in ("method", "rivals", "batch_size", "shift"):
            assert session.value(name) == page.chosen.get(name, session.value(name))
        path = archive if session.value("data") == "upload" else session.value("data")
        names = ("sources", "batch_size", "shift", "limit", "joins")
        methods = [session.value("method"), *session.value("rivals")]
        assert [run.method for run in saved.runs()] == methods
        joins = [j for j in session.settings().joins if j[0] in session.value("sources")]
        for run in saved.runs():
            settings = page.settings(*names, method=run.method, labels=session.labels, joins=joins)
            assert answers(run) == alone(path, settings)[: run.images]

    use_at_random(page, seed, choices, actions, check)


@pytest.mark.parametrize("seed", SEEDS)
def test_one_image(service, tmp_path, seed):
    (broken := tmp_path / "broken.png").write_text("not a picture")
    page = Page(service, "image")
    choices = {
        "way": ["sample", "upload", "draw"],
        "sample": list(samples(service))[:2],
        "drawing": ["", *DRAWINGS[:2]],
        "method": ["geos-plus.one-view", "ges-norm"],
        "iterations": [1, 2],
        "shift": ["none", "blur"],
    }
    actions = [functools.partial(page.do, click) for click in ["run"] * 4 + ["step", "reset"]]
    actions += [lambda: page.upload(DOGS[2]), lambda: page.upload(broken)]
    actions += [lambda: page.do("choose_puzzle", 3)]

    def check(saved):
        value = page.session.value
        if value("way") == "draw":
            path = DOGS[DRAWINGS.index(page.chosen["drawing"])]
        else:
            path = DOGS[2] if value("way") == "upload" else SAMPLES / value("sample")
        settings = page.settings("method", "shift", iterations=saved.settings.iterations)
        assert answers(saved) == alone(path, settings)

    use_at_random(page, seed, choices, actions, check)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_lesson(service, seed):
    page = Page(service, "learn")
    page.choose("lesson", "a")
    choices = {"lesson": ["a", "b"], "guess": ["Yes", "No"], "grid0": [0, 1], "grid1": [0, 1]}

    def check(saved):
        value = page.session.value
        assert value("lesson") == page.chosen["lesson"]
        if value("lesson") == "a":
            picked = {"shift": ["none", "blur"][value("grid0")], "limit": 4}
        else:
            picked = {"batch_size": 2 + value("grid0"), "limit": 4 + value("grid1")}
        for run, method in zip(saved.runs(), ("norm", "average"), strict=True):
            settings = page.settings(method=method, sources="photo", **picked)
            assert answers(run) == alone("sample:emoji", settings)
        if link := page.session.link:
            assert (link.lesson, any(link.pick)) == (value("lesson"), any(page.session.numbers))

    use_at_random(page, seed, choices, [lambda: page.do("run")] * 4, check)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_room(service, seed):
    owner, student = Page(service, "class", f"owner {seed}"), Page(service, "class")
    second_tab, chance, sent = Page(service, "class", f"owner {seed}"), random.Random(seed), set()
    owner.choose("method", "average")
    student.choose("label", "dog")

    def open_and_send():
        chance.choice([owner, second_tab]).do("open_room")
        student.choose("code", owner.session.owned.code)
        drawing = chance.choice(DRAWINGS)
        student.do("send", drawing), student.do("send", drawing)
        sent.add(drawing)
        assert (
            student.session.sent
            == ("dog", len(sent))
            == ("dog", len(second_tab.session.owned.pool))
        )

    def close_by_double_click():
        room = owner.session.owned
        owner.do("ask_to_close"), owner.do("ask_to_close"), owner.do("keep_open")
        owner.do("close_room")
        assert owner.session.owned is room

    def close():
        if owner.session.owned and chance.random() < 0.3:
            owner.do("ask_to_close"), owner.do("close_room"), sent.clear()
            assert (student.session.was_turned_out, owner.saved()) == (True, None)

    def prune():
        if room := owner.session.owned:
            owner.do("prune", chance.choice([*room.pool]), chance.random() < 0.5)

    def check(saved):
        kept = owner.session.owned.approved()
        assert sorted(p.file for p in saved.predictions) == [picture.file for picture in kept]
        assert saved.method == owner.chosen["method"]

    adapt_to_them = [lambda: (owner.do("preview"), owner.do("adapt"))] * 3
    actions = [open_and_send, open_and_send, close_by_double_click, close, prune, *adapt_to_them]
    try:
        use_at_random(owner, seed, {"method": ["average", "norm"]}, actions, check)
    finally:
        if room := service.rooms.owned(f"owner {seed}"):
            service.rooms.close(room.code)


def test_an_upload_that_has_gone_is_named_and_not_replaced(service):
    for tab in ("image", "folder"):
        page = Page(service, tab)
        page.upload(DOGS[0])
        page.settle()
        Path(page.session.form.upload).unlink()
        page.forget()
        page.do("run")
        page.settle()
        assert ("send it again" in page.session.refusal, page.saved()) == (True, None)


@pytest.mark.parametrize(
    ("tab", "action"), [("image", "upload"), ("folder", "upload"), ("folder", "open_run")]
)
def test_no_action_takes_a_folder_or_a_file_that_was_not_uploaded(service, tab, action):
    page = Page(service, tab)
    page.upload(DOGS[0])
    page.settle()
    theirs = Path(page.session.form.upload).parent
    for path in (service.upload_folder, theirs, DOGS[1]):
        page.do(action, str(path))
        page.settle()
        assert page.session.refusal.startswith("The server does not have that upload")


def test_a_silent_pages_run_waits_for_it_and_a_closed_page_is_forgotten(service, monkeypatch):
    page = Page(service, "folder")
    page.choose("batch_size", 1)
    page.do("run")
    (stream,) = page.session.shown.streams
    monkeypatch.setattr(visitors, "SILENCE_SECONDS", 0)
    page.server.sweep()
    assert not stream.is_busy
    page.visitor.refresh()
    assert stream.is_busy
    page.visitor.leave()
    monkeypatch.setattr(visitors, "RETURN_SECONDS", 0)
    page.server.sweep()
    assert (page.server.by_page, stream.work.is_over) == ({}, True)


def test_a_cleared_pad_is_no_picture(service):
    blank = base64.b64encode(images.encode(Image.new("RGBA", (9, 9)), "PNG")).decode()
    page = Page(service, "image")
    page.choose("way", "draw")
    for drawing in ("", f"data:image/png;base64,{blank}"):
        page.choose("drawing", drawing)
        page.do("run")
        assert "The pad is empty" in page.session.refusal


@pytest.mark.parametrize("kind", ["upload", "sample", "replay"])
def test_a_finished_runs_state_goes_on_at_home(service, small_pack, make_folder, tmp_path, kind):
    page, data = Page(service, "folder"), "sample:clipart"
    if kind == "upload":
        data = shutil.make_archive(tmp_path / "own", "zip", make_folder(dog=3, house=3))
        page.upload(Path(data))
    else:
        page.choose("data", data)
    settings = {"method": "tepla", "sources": ["sketch"], "limit": 6, "batch_size": 3, "seed": 77}
    for name, value in settings.items():
        page.choose(name, value)
    page.settle(), page.do("step"), page.settle()
    assert page.do("download", "state.safetensors") is None
    assert "last picture" in page.session.refusal
    page.do("run"), page.settle()
    if kind == "replay":
        page.do("run"), page.settle()
        assert page.session.shown.streams[0].work.is_replay
    (tmp_path / "theirs").write_bytes(page.do("download", "state.safetensors").data)
    run = adapt.start(data, pack=small_pack, **settings)
    run.finish(), run.save(tmp_path / "ours")
    theirs, ours = (
        adapt.classify("sample:emoji", resume=tmp_path / name, pack=small_pack, limit=3)
        for name in ("theirs", "ours")
    )
    assert theirs.predictions == ours.predictions


def test_only_the_operator_names_models(make_model, tmp_path):
    service = Service(cache=tmp_path, models=[folder := make_model()])
    with pytest.raises(adapt.Refusal, match="this server's models"):
        service.settings({"model": folder})
    page = Page(service, "folder")
    page.choose("limit", "4"), page.choose("classes", "a, c"), page.do("run"), page.settle()
    result = page.session.result()
    assert (result.pack, result.classes) == ("test_resnet", ["a", "c"])
    assert folder not in result.model_dump_json()
    page.choose("pack", "pacs-resnet18")  # which hides the classes, and so must not use them
    assert page.session.entrants()[0].classes == ()
