"""Lessons, races, the dial and the class, in Chromium."""

import json
import shutil
import socket
from types import SimpleNamespace

import gradio as gr
import httpx2
from browsing import choose, expect, finished_run, saved_run

import adapt
from adapt.data.catalogue import SAMPLES
from adapt.experiments import load
from adapt.serving.service import Service
from adapt.settings import Settings
from adapt.training.options import Options
from adapt.training.train import train
from adapt.ui import room_view
from adapt.ui.image_tab import ImageTab

STREAM = "?tab=folder&data=sample:emoji&batch_size=4&limit=16&sources=sketch"


def drop_connections(server):
    """The server forgets every page, as it does one that has been away for an hour."""
    for page in list(server.visitors.by_page):
        server.visitors.forget(page)


def test_a_lesson_by_keyboard_then_an_exercise_as_a_replay(visit, server):
    page = visit()
    page.get_by_role("button", name="1. Models break").press("Enter")
    page.locator("#lesson-styles").get_by_role("button", name="guitar").press("Enter")
    expect(page.get_by_alt_text("guitar, as a")).to_have_count(8)
    page.get_by_role("button", name="5. Episodic or continual").press("Enter")
    expect(page.locator("#lesson-question")).to_contain_text("TEPLA (paper). Pack: pacs-resnet18")
    expect(page.locator("#lesson-grid-0")).to_be_hidden()
    page.locator("#lesson-run").press("Enter")
    expect(page.locator("#lesson-status")).to_contain_text("Choose a guess first")
    page.get_by_label("They stay level").press("Space")
    page.locator("#lesson-run").press("Enter")
    explanation = page.locator(".explanation")
    expect(page.locator("#lesson-status")).to_contain_text("is: “Continual”", timeout=200_000)
    expect(explanation.locator(".right")).to_have_count(1)
    expect(page.locator("#lesson-view .plot img")).to_have_count(2)
    expect(page.locator("img:not([alt]), img[alt='']").filter(visible=True)).to_have_count(0)

    page.get_by_role("button", name="Hand in or share").click()
    page.get_by_label("Your name").filter(visible=True).fill("Ada")
    saved = saved_run(page)
    assert [rival["settings"]["restore"] for rival in saved["rivals"]] == [1]
    plots = page.locator("#lesson-view .plots").inner_html()
    page.locator("#lesson-grid-1").get_by_label("sketch").check()
    expect(page.locator("#lesson-status")).to_contain_text("This is the earlier run")
    page.locator("#lesson-run").press("Enter")
    expect(explanation).to_contain_text("claims, on this run", timeout=200_000)
    expect(explanation).not_to_contain_text("adds its steps up")
    assert (saved["name"], saved["settings"]["restore"], saved["images"]) == ("Ada", 0, 92)
    page.get_by_role("button", name="Make a link").filter(visible=True).click()

    other = visit("?" + page.locator("a.link").inner_text().partition("?")[2])
    expect(other.locator("#lesson-grid-1").get_by_label("sketch")).to_be_checked()
    other.locator("#lesson-grid-1").get_by_label("cartoon").check()
    other.get_by_label("Continual", exact=True).check()
    drop_connections(server)
    other.click("#lesson-run")
    expect(other.locator("#lesson-status")).to_contain_text("You guessed right")
    expect(other.locator("#lesson-status")).to_contain_text("This is a replay")
    assert other.locator("#lesson-view .plots").inner_html() == plots
    expect(visit("?tab=learn&lesson=5-continual&pick=9,9").locator("#link-notice")).to_contain_text(
        "not offer"
    )


def test_the_diagram_is_stepped_and_a_source_joins(visit, small_pack):
    page = visit(f"{STREAM}&method=tepla")
    marked = page.locator("#folder-diagram [aria-current]")
    for title in ("A batch arrives", "Each source votes", "The vote is the label"):
        page.locator("#folder-diagram button").click()
        expect(marked).to_contain_text(title)
    expect(page.locator(".map circle")).to_have_count(4)
    expect(page.locator(".map path")).to_have_count(7)
    page.locator("#sources").get_by_label("photo").check()
    expect(page.locator("#folder-view")).to_contain_text("Joining late: photo after batch 1")
    run = finished_run(page)
    alone = adapt.classify("sample:emoji", **run["settings"] | {"pack": small_pack})
    assert run["steps"] == alone.model_dump()["steps"]
    assert [len(step["gradient_norms"]) for step in run["steps"]] == [1, 2, 2, 2]


def test_the_dial_an_advanced_method_and_races(visit):
    page = visit(f"{STREAM}&method=norm&race=tent")
    expect(page.locator("#rivals")).to_contain_text("Tent")
    first = page.locator(".strip img").first
    clean = first.get_attribute("src")
    page.get_by_role("button", name="Shift dial").filter(visible=True).click()
    page.get_by_role("radio", name="blur").filter(visible=True).check()
    expect(first).not_to_have_attribute("src", clean)
    assert finished_run(page)["settings"]["shift"] == "blur"
    expect(page.get_by_alt_text("race of norm and tent")).to_be_visible()

    page.get_by_role("button", name="Keep this run").click()
    expect(page.locator("#folder-kept")).to_contain_text("is kept")
    page.click("#folder-advanced > button")
    choose(page, "More methods", "LAME on each source")
    expect(page.locator("#folder-diagram")).to_contain_text("Neighbours pull together")
    assert finished_run(page)["method"] == "lame"
    expect(page.get_by_alt_text("race of lame, tent and norm")).to_be_visible()


def test_one_picture_under_the_dial_is_rebuilt_after_making_room(visit, server):
    page = visit("?tab=image&shift=rotation&severity=0.5")
    answers = page.locator("#image-answers")
    for steps in ("1 puzzle step ", "2 puzzle steps"):
        page.click("#image-step")
        expect(answers).to_contain_text(steps)
    expect(page.locator("#image-diagram [aria-current]")).to_have_count(2)
    straight = answers.inner_html()
    page.click("#image-reset")
    expect(answers).to_contain_text("Press Run")
    page.click("#image-step")
    expect(answers).to_contain_text("1 puzzle step ")
    (visitor,) = server.visitors.by_page.values()
    visitor.sessions["image"].work.set_aside()
    page.click("#image-step")
    expect(answers).to_contain_text("2 puzzle steps")
    assert answers.inner_html() == straight
    turned = page.locator(".puzzles").get_attribute("style")
    page.get_by_role("radio", name="none").filter(visible=True).check()
    expect(page.locator(".puzzles")).not_to_have_attribute("style", turned)
    choose(page, "Method", "Tent, one picture")
    page.click("#image-run")
    expect(answers).to_contain_text("The 3 steps alone")


def test_one_picture_shows_turns_for_a_rotation_pack(
    visit, server, make_tree, tmp_path, monkeypatch
):
    options = Options(variant="rotation", networks="ges", epochs=1, size=64)
    data = make_tree(emoji={"dog": 3, "house": 3})
    monkeypatch.setitem(
        server.service.packs, "small", train(str(data), tmp_path / "turns", options, Settings())
    )
    page = visit("?tab=image")
    expect(page.locator(".puzzles .grid button")).to_have_count(4)
    page.get_by_role("button", name="Puzzle 2", exact=True).click()
    expect(page.locator(".guess .tiles").first).to_have_css("rotate", "-90deg")
    page.click("#image-run")
    expect(page.locator(".guess")).to_contain_text("After the steps")


def test_the_class_as_a_domain(visit, server, browser):
    lecturer = visit("?tab=class")
    lecturer.click("#room-open")
    phone = browser.new_context(viewport={"width": 390, "height": 800}, has_touch=True).new_page()
    phone.goto(server.address + lecturer.locator(".room-code").get_attribute("href"))
    expect(phone.locator("#room-open")).to_be_hidden()
    finger, sent = phone.context.new_cdp_session(phone), phone.locator("#room-sent")
    phone.get_by_role("radio", name="house").tap()
    phone.get_by_role("button", name="Send to the class").tap()
    expect(sent).to_contain_text("The pad is empty")
    for number in (1, 2, 3):
        box = phone.locator("#class-pad canvas").bounding_box()
        for kind, at in (
            ("touchStart", 20),
            ("touchMove", 90),
            ("touchMove", 150),
            ("touchEnd", 0),
        ):
            points = [{"x": box["x"] + at, "y": box["y"] + 40 * number + at / 3}] * bool(at)
            finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            phone.wait_for_timeout(120)  # a quicker stroke is a fling, and the next tap stops it
        phone.get_by_role("button", name="Send to the class").tap()
        expect(sent).to_contain_text(f"{number} so far")
    expect(phone.locator(".pool, .door")).to_have_count(0)

    lecturer.reload()
    expect(lecturer.locator("#room-count")).to_contain_text("3 drawings, 3 not previewed")
    expect(lecturer.locator("#room-view img")).to_have_count(0)
    lecturer.click("#room-adapt")
    expect(lecturer.locator("#room-status")).to_contain_text("Press Preview first")
    drop_connections(server)
    lecturer.click("#room-preview")
    lecturer.locator(".pool button").first.click()
    expect(lecturer.locator("#room-view")).to_contain_text("2 of 3 kept")
    lecturer.click("#room-adapt")
    expect(lecturer.locator("#room-status")).to_contain_text("Finished 2 pictures")
    lecturer.click("#room-close")
    lecturer.get_by_role("button", name="Delete and close").click()
    expect(lecturer.locator("#room-notice")).to_contain_text("deleted")
    phone.get_by_role("button", name="Send to the class").tap()
    expect(sent).to_contain_text("The room has closed")
    phone.context.close()


def test_the_load_tests_visitor_can_use_the_page(server):
    with httpx2.Client(base_url=server.address, timeout=120) as client:
        served = SimpleNamespace(client=client, config=client.get("/config").json())
        files = sorted((SAMPLES / "emoji" / "dog").iterdir())[:2]
        crowd, (alone,) = load._pictures(served, files), load._pictures(served, files[:1])
    assert crowd[0].shown == alone.shown != crowd[1].shown


def test_the_qr_code_leads_where_a_phone_can_follow(monkeypatch):
    own = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "wlan0": "192.0.2.7"}
    found = {n: [SimpleNamespace(family=socket.AF_INET, address=a)] for n, a in own.items()}
    monkeypatch.setattr("psutil.net_if_addrs", lambda: found)
    hosted, local = "https://lab.example/x/?tab=class", "http://localhost:7860/"
    assert room_view.address(hosted, "127.0.0.1") == "https://lab.example/x/"
    assert room_view.address(local, "127.0.0.1") is None
    assert room_view.address(local, "0.0.0.0") == "http://192.0.2.7:7860/"


def test_a_pack_of_other_classes_warms_up(small_pack, tmp_path, monkeypatch):
    folder = shutil.copytree(small_pack, tmp_path / "pack")
    manifest = json.loads((folder / "pack.json").read_text())
    (folder / "pack.json").write_text(json.dumps(manifest | {"classes": list("abcdefg")}))
    service, opened = Service([str(folder)], cache=tmp_path / "cache"), []
    with gr.Blocks():
        tab = ImageTab(service)
    advance = service.runs.advance
    monkeypatch.setattr(service.runs, "advance", lambda runs: (opened.extend(runs), advance(runs)))
    tab.warm_up()
    service.runs.wait(opened)
    assert [stream.is_complete for stream in opened] == [True]
