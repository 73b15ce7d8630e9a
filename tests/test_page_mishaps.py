"""What only a browser shows: blur, double-clicks, quick strokes, a second tab and a bad network."""

import base64
import re

import pytest
from browsing import choose, downloaded, expect, finished_run, saved_run
from PIL import Image
from relay import Relay

import adapt
from adapt.data.catalogue import SAMPLES

HOUSE = min((SAMPLES / "emoji" / "house").iterdir())
STREAM = "?tab=folder&data=sample:emoji&limit=8&batch_size=4&method=norm&sources=sketch"


@pytest.fixture
def relay(server):
    with Relay(server.address) as relay:
        yield relay
        relay.shutdown()


@pytest.fixture
def far_page(browser, relay):
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        yield context.new_page()


def one_image(page):
    expect(page.locator(".puzzles")).to_be_visible()
    return page


def stroke(page, height):
    box = page.locator(".pad canvas").filter(visible=True).bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + height)
    page.mouse.down()
    page.mouse.move(box["x"] + 200, box["y"] + height + 15)
    page.mouse.up()


def test_an_upload_outlives_a_dropped_connection(far_page, relay):
    far_page.goto(f"{relay.address}?tab=image")
    one_image(far_page).get_by_role("tab", name="Upload").click()
    far_page.set_input_files("#picture-upload input[type=file]", HOUSE)
    far_page.wait_for_timeout(2000)
    with relay.down():
        far_page.wait_for_timeout(3000)
    far_page.click("#image-run")
    expect(far_page.locator(".verdict")).to_contain_text("house")


def test_what_is_done_offline_arrives_once_and_in_order(far_page, relay, server):
    far_page.goto(relay.address + STREAM)
    far_page.get_by_role("button", name="Share, save and open").click()
    expect(far_page.locator("#folder-summary")).to_contain_text("92 pictures")
    with relay.down():
        far_page.get_by_label("Your answer").fill("Typed in a tunnel")
        far_page.locator("#sources").get_by_label("photo").check()
        far_page.click("#folder-step")
        far_page.wait_for_timeout(3000)
    expect(far_page.locator("#folder-status")).to_contain_text("Paused after 4 of 8")
    run = saved_run(far_page)
    assert (run["answer"], run["sources"]) == ("Typed in a tunnel", ["photo", "sketch"])

    far_page.reload()
    expect(far_page.locator("#folder-status")).to_contain_text("Paused after 4 of 8")
    for page in list(server.visitors.by_page):
        server.visitors.forget(page)
    expect(far_page.locator("#link-notice")).to_contain_text("has forgotten")
    far_page.get_by_role("button", name="Share, save and open").click()
    expect(far_page.get_by_label("Your answer")).to_have_value("Typed in a tunnel")
    assert finished_run(far_page)["sources"] == ["photo", "sketch"]


def test_passing_through_a_menu_keeps_the_answer(visit):
    page = one_image(visit("?tab=image"))
    page.click("#image-run")
    expect(page.locator(".bars")).to_contain_text("After")
    page.get_by_role("combobox", name="Method").filter(visible=True).focus()
    page.keyboard.press("Tab")
    page.wait_for_timeout(1500)
    expect(page.locator(".bars")).to_contain_text("After", timeout=100)


def test_passing_through_a_menu_keeps_the_ticks(visit):
    page = visit(STREAM)
    finished_run(page)
    choose(page, "Pictures", "Sample: emoji")
    page.keyboard.press("Tab")
    page.wait_for_timeout(1500)
    expect(page.locator("#sources").get_by_label("photo")).not_to_be_checked(timeout=100)
    expect(page.locator(".stale")).to_have_count(0)


def test_quick_strokes_all_arrive_and_a_cleared_pad_is_empty(visit, small_pack, tmp_path):
    page = one_image(visit("?tab=image"))
    page.get_by_role("tab", name="Draw").click()
    page.locator(".pad canvas").hover()
    for height in range(20, 240, 30):
        stroke(page, height)
    page.click("#image-run")
    expect(page.locator(".bars")).to_contain_text("After")
    drawn = page.locator(".pad canvas").evaluate("pad => pad.toDataURL()")
    (tmp_path / "drawn.png").write_bytes(base64.b64decode(drawn.partition(",")[2]))
    (alone,) = adapt.classify(tmp_path / "drawn.png", pack=small_pack).predictions
    expect(page.locator(".verdict")).to_contain_text(f"{alone.confidence:.0%}")
    page.get_by_role("button", name="Clear the pad").click()
    expect(page.locator("#image-answers")).to_contain_text("The pad is empty")


def test_an_iphones_picture_after_a_refused_camera(visit, tmp_path):
    page = one_image(visit("?tab=image"))
    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject(); }")
    page.get_by_role("tab", name="Upload").click()
    page.get_by_role("button", name=re.compile("camera")).click()
    Image.open(HOUSE).save(tmp_path / "IMG_0001.HEIC", "HEIF")
    page.set_input_files("#picture-upload input[type=file]", tmp_path / "IMG_0001.HEIC")
    page.click("#image-run")
    expect(page.locator(".verdict")).to_contain_text("house")


def test_a_slow_picture_shows_progress_and_can_be_given_up(visit):
    page = one_image(visit("?tab=image&method=geos&iterations=50&scrambles=128"))
    page.click("#image-run")
    expect(page.locator("#image-notice progress")).to_be_visible()
    expect(page.locator("#image-notice")).to_contain_text("Taken 1 of 50 steps")
    page.click("#image-reset")
    expect(page.locator("#image-notice progress")).to_have_count(0)


def test_a_changed_setting_marks_the_run_and_removes_its_link(visit, server):
    page = visit(f"{STREAM}&race=average")
    finished_run(page)
    page.get_by_role("button", name="Share, save and open").click()
    page.get_by_role("button", name="Make a link").filter(visible=True).click()
    expect(page.locator("a.link")).to_contain_text(f"{server.address}?v=1")
    choose(page, "Pictures", "Sample: clipart")
    expect(page.locator("#folder-status")).to_contain_text("This is the earlier run")
    expect(page.locator("a.link")).to_have_count(0)
    run = saved_run(page)
    assert (run["data"], [rival["method"] for rival in run["rivals"]]) == (
        "sample:emoji",
        ["average"],
    )
    assert "prediction (average)" in downloaded(page, "Predictions (CSV)").read_text()


def with_a_drawing(visit, browser, server):
    lecturer = visit("?tab=class")
    lecturer.click("#room-open")
    student = browser.new_page()
    student.goto(server.address + lecturer.locator(".room-code").get_attribute("href"))
    expect(student.locator("#room-open")).to_be_hidden()
    student.get_by_role("radio", name="house").check()
    stroke(student, 50)
    student.get_by_role("button", name="Send to the class").dblclick()
    expect(lecturer.locator("#room-count")).to_contain_text("drawing, ")
    return lecturer, student


def test_double_clicks_neither_send_twice_nor_close_a_room(visit, browser, server):
    lecturer, student = with_a_drawing(visit, browser, server)
    expect(student.locator("#room-sent")).to_contain_text("1 so far")
    lecturer.dblclick("#room-close", delay=200)
    lecturer.wait_for_timeout(1500)
    expect(lecturer.locator("#room-count")).to_contain_text("1 drawing,", timeout=100)
    expect(lecturer.locator("#room-count")).to_be_visible(timeout=100)
    lecturer.get_by_role("button", name="Delete and close").click()
    expect(student.locator("#room-sent")).to_contain_text("The room has closed")
    student.close()


def test_a_second_tab_shares_the_room(visit):
    first, second = visit("?tab=class"), visit("?tab=class")
    expect(second.locator("#room-open")).to_be_visible()
    first.click("#room-open")
    code = first.locator(".room-code").inner_text()
    expect(second.locator(".room-code")).to_have_text(code)
    second.close()
    first.reload()
    expect(first.locator(".room-code")).to_have_text(code)


def test_every_kind_of_control_reaches_the_run(visit):
    page = visit("?tab=folder&method=geos&race=tepla")
    for name in ("Shift dial", "Advanced"):
        page.get_by_role("button", name=name).filter(visible=True).click()
    page.get_by_role("radio", name="blur").filter(visible=True).check()
    page.get_by_label("range slider for Severity").filter(visible=True).press("ArrowLeft")
    page.get_by_label("Iterations").filter(visible=True).fill("1")
    page.get_by_label("Trace").check()
    page.locator("#rivals .token-remove").first.click()
    expect(page.get_by_label("Restore probability")).to_be_hidden()
    page.get_by_label("Limit").fill("2")
    run = finished_run(page)
    wanted = {"shift": "blur", "severity": 0.45, "iterations": 1, "trace": True, "limit": 2}
    assert ({name: run["settings"][name] for name in wanted}, run["rivals"]) == (wanted, [])
