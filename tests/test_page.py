"""The page in Chromium, against a real server."""

import json
import re
import shutil
import zipfile

import pytest
from browsing import choose, downloaded, expect, finished_run, saved_run
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from PIL import Image

import adapt
from adapt.data.catalogue import SAMPLES

HORSE = min((SAMPLES / "emoji" / "horse").iterdir())


def test_the_first_screen(visit):
    page = visit()
    expect(page.locator(".doodles h3")).to_have_count(7)
    for part in (".sentence", ".doodles", "#pitch button"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Watch it adapt").click()
    expect(page.locator("#learn-status")).to_contain_text("left")
    expect(page.locator(".invitation")).to_be_in_viewport(ratio=1, timeout=300_000)
    before, after = (
        int(text[:-1]) for text in page.locator("#learn-view .number b").all_inner_texts()
    )
    assert after >= 60 > before
    expect(page.locator("#learn-view .card .right")).to_have_count(12)
    page.get_by_role("button", name="Draw something").click()
    expect(page.locator(".pad canvas")).to_be_visible()


def test_one_image(visit, tmp_path):
    page = visit("?tab=image&method=geos")
    expect(page.locator(".puzzles .grid button")).to_have_count(30)
    page.get_by_role("button", name="Puzzle 7", exact=True).click()
    expect(page.locator(".guess")).to_contain_text("Before the steps it guesses")
    expect(page.locator(".guess figure").first.locator(".tiles b")).to_have_count(9)
    for button, words in (
        ("step", "1 puzzle step "),
        ("step", "2 puzzle steps"),
        ("run", "3 puzzle steps"),
    ):
        page.click(f"#image-{button}")
        expect(page.locator("#image-answers")).to_contain_text(words)
    expect(page.locator(".guess")).to_contain_text("After the steps")
    expect(page.locator("#image-progress img")).to_have_count(2)
    expect(page.get_by_alt_text("Class activation map")).to_have_count(2)

    page.get_by_role("tab", name="Upload").click()
    (tmp_path / "broken.png").write_text("not a picture")
    page.set_input_files("#picture-upload input[type=file]", HORSE)
    expect(page.locator(".verdict")).to_contain_text("Press Run")
    page.click("#image-run")
    expect(page.locator("#image-answers")).to_contain_text("3 puzzle steps")
    page.set_input_files("#picture-upload input[type=file]", tmp_path / "broken.png")
    expect(page.locator("#image-notice")).to_contain_text("not an image")
    expect(page.locator("#image-answers")).to_contain_text("3 puzzle steps")  # nothing is lost
    page.get_by_role("button", name="Share and save").click()
    assert saved_run(page)["predictions"][0]["file"] == HORSE.name

    page.get_by_role("button", name="Advanced").filter(visible=True).click()
    page.get_by_label("Iterations").filter(visible=True).fill("0")
    page.click("#image-run")
    expect(page.locator(".verdict")).to_contain_text("Nothing changed")
    choose(page, "Pack", "pacs-resnet50")
    page.click("#image-run")
    expect(page.locator("#image-notice")).to_contain_text("no GeS models")
    expect(page.locator(".bars")).to_have_count(0)


def test_drawing_webcam_and_paste(visit):
    page = visit("?tab=image")
    puzzles = page.locator(".puzzles")

    def changes_the_picture(act):
        before = puzzles.get_attribute("style")
        act()
        expect(puzzles).not_to_have_attribute("style", before)

    def draw():
        page.get_by_role("tab", name="Draw").click()
        page.locator(".pad canvas").hover(position={"x": 40, "y": 40})
        page.mouse.down()
        page.locator(".pad canvas").hover(position={"x": 200, "y": 150})
        page.mouse.up()

    def paste():
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.evaluate(
            """async bytes => navigator.clipboard.write([new ClipboardItem(
                {'image/png': new Blob([new Uint8Array(bytes)], {type: 'image/png'})})])""",
            list(HORSE.read_bytes()),
        )
        page.get_by_role("tab", name="Upload").click()
        page.get_by_role("button", name="Paste").click()

    def photograph():
        page.get_by_role("button", name="Use the camera").click()
        page.get_by_role("button", name="Take the photograph").click()

    for act in (draw, paste, photograph):
        changes_the_picture(act)
    page.click("#image-run")
    expect(page.locator(".bars")).to_contain_text("After")


def test_a_real_folder_upload(visit, make_folder, small_pack):
    folder = make_folder("cartoon", dog=3, house=3, horse=2)
    odd = "<img src=x onerror=alert(1)> {{x}} ${y}"
    (folder / "horse").rename(folder / odd)
    (folder / "notes.txt").write_text("hello")
    (folder / ".DS_Store").write_text("junk")
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = Image.open(folder / "house/00.png").convert("RGB").resize((4000, 3000))
    photo.rotate(90, expand=True).save(folder / "house/phone.JPG", quality=98, exif=exif)
    assert (folder / "house/phone.JPG").stat().st_size > 400e3  # so the browser shrinks it

    page = visit("?tab=folder&method=tepla&batch_size=4")
    page.set_input_files("input[webkitdirectory]", folder)
    summary = page.locator("#folder-summary")
    for words in ("9 pictures, 7 with a label", odd, "notes.txt: not an image"):
        expect(summary).to_contain_text(words)
    expect(page.locator("#sources")).to_contain_text("Left out cartoon")
    expect(page.locator("#sources").get_by_label("cartoon")).not_to_be_checked()
    choose(page, "as this class", "horse")
    page.get_by_role("button", name="Map it").click()
    expect(summary).to_contain_text("9 with a label")
    page.get_by_role("button", name="Undo").click()
    expect(summary).to_contain_text("7 with a label")
    choose(page, "as this class", "horse")
    page.get_by_role("button", name="Map it").click()
    expect(summary).to_contain_text(f"“{odd}” counts as horse")

    run = finished_run(page)
    alone = adapt.classify(
        folder, pack=small_pack, method="tepla", batch_size=4, labels={odd: "horse"}
    )
    assert run["sources"] == alone.sources == ["photo", "art_painting", "sketch"]
    for ours, theirs in zip(run["predictions"], alone.predictions, strict=True):
        assert (ours["file"], ours["label"]) == (f"cartoon/{theirs.file}", theirs.label)
        assert ours["confidence"] == pytest.approx(theirs.confidence, abs=0.03)
    expect(page.locator("#folder-view .plot")).to_have_count(7)
    for words in ("Pushed hardest", "pseudo-label", "Adaptation fixed", "Adaptation broke"):
        expect(page.locator("#folder-view")).to_contain_text(words)
    expect(page.locator("#folder-table tr")).to_have_count(10)
    page.get_by_role("button", name="Skipped (1)").click()
    expect(page.locator("#folder-table td")).to_have_text(["cartoon/notes.txt", "not an image"])
    assert len(downloaded(page, "Predictions (CSV)").read_text().splitlines()) == 10
    assert len(zipfile.ZipFile(downloaded(page, "Figures")).namelist()) == 6

    page.locator("#sources").get_by_label("cartoon").check()
    page.click("#folder-reset")
    expect(page.locator("#folder-view")).to_contain_text("Press Run")
    assert "cartoon" in finished_run(page)["sources"]


def test_a_dropped_data_set_asks_for_its_domain(visit, make_folder, tmp_path):
    for domain in ("photo", "sketch"):
        make_folder(f"set/{domain}", dog=1, house=1)
    page = visit("?tab=folder&method=geos-plus")
    box = page.locator("#folder-drop").bounding_box()
    drag = {"items": [], "files": [str(tmp_path / "set")], "dragOperationsMask": 1}
    devtools = page.context.new_cdp_session(page)
    for kind in ("dragEnter", "dragOver", "drop"):
        devtools.send(
            "Input.dispatchDragEvent",
            {"type": kind, "x": box["x"] + 5, "y": box["y"] + 5, "data": drag},
        )
    expect(page.locator("#folder-notice")).to_contain_text("several domains")
    page.get_by_role("radio", name="sketch").check()
    expect(page.locator("#folder-summary")).to_contain_text("2 pictures")
    run = finished_run(page)
    assert (run["method"], len(run["steps"])) == ("geos-plus", 2)
    assert run["sources"] == ["photo", "art_painting", "cartoon"]


def test_step_pause_stop_and_refusals_that_lose_nothing(visit, server, tmp_path):
    page = visit("?tab=folder&method=tepla&batch_size=2")
    status, view = page.locator("#folder-status"), page.locator("#folder-view")
    for done in (2, 4):
        page.click("#folder-step")
        expect(status).to_contain_text(f"Paused after {done} of 210")
    page.click("#folder-run")
    expect(status).to_contain_text("left")
    page.click("#folder-pause")
    expect(status).to_contain_text("Paused after")
    done = int(re.search(r"after (\d+)", status.inner_text())[1])
    page.click("#folder-stop")
    expect(status).to_contain_text(f"Stopped after {done} of 210")
    result = view.inner_html()

    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.7")
    page.set_input_files("#folder-drop input[multiple]", tmp_path / "paper.pdf")
    expect(page.locator("#folder-notice")).to_contain_text("is a PDF")
    page.click("#folder-advanced > button")
    for rate, words in (("5", "over the limit of 1"), ("0.9", "diverged")):
        page.get_by_label("Learning rate").filter(visible=True).fill(rate)
        page.click("#folder-run")
        expect(page.locator("#folder-notice")).to_contain_text(words)
    expect(status).to_contain_text("This is the earlier run")
    assert view.inner_html() == result
    expect(page.get_by_label("Batch size")).to_have_value("2")

    page.get_by_label("Learning rate").filter(visible=True).fill("")
    page.click("#folder-run")
    expect(status).to_contain_text("left")
    (visitor,) = server.visitors.by_page.values()
    (stream,) = visitor.sessions["folder"].shown.streams
    page.goto("about:blank")
    assert server.service.runs.scheduler.wait_for(lambda: not stream.work.is_busy, 10)
    assert (visitor.has_left, stream.is_complete) == (True, False)


def test_links_and_saved_runs(visit, make_folder, tmp_path):
    page = visit("?tab=folder&data=sample:emoji&method=norm&seed=5&limit=4&sources=photo")
    expect(page.locator("#folder-summary")).to_contain_text("92 pictures")
    expect(page.locator("#sources").get_by_label("sketch")).not_to_be_checked()
    first = finished_run(page)
    page.get_by_role("button", name="Share, save and open").click()
    page.get_by_label("Your answer").fill("<b>It got worse</b>")
    (saved := tmp_path / "saved.json").write_text(json.dumps(saved_run(page)))
    page.get_by_role("button", name="Make a link").filter(visible=True).click()

    other = visit("?" + page.locator("a.link").inner_text().partition("?")[2])
    expect(other.locator("#sources").get_by_label("sketch")).not_to_be_checked()
    assert finished_run(other)["predictions"] == first["predictions"]
    assert (first["data"], first["settings"]["seed"], first["images"]) == ("sample:emoji", 5, 4)

    other.get_by_role("button", name="Share, save and open").click()
    with other.expect_file_chooser() as chooser:
        other.click("#open-run label")
    chooser.value.set_files(saved)
    expect(other.locator("#folder-status")).to_contain_text("<b>It got worse</b>")
    expect(other.get_by_alt_text("Plot of accuracy")).to_be_visible()

    other.set_input_files(
        "#folder-drop input[multiple]", sorted((make_folder(dog=2) / "dog").iterdir())
    )
    expect(other.locator("#folder-summary")).to_contain_text("2 pictures, 0 with a label")
    expect(visit("?tab=folder&pack=/etc").locator("#link-notice")).to_contain_text("offers only")


def test_the_run_endpoint(server, make_folder, small_pack, tmp_path):
    archive = shutil.make_archive(tmp_path / "pictures", "zip", make_folder(dog=2, house=2))
    client = Client(server.address, verbose=False)

    def call(file, **settings):
        return client.predict(handle_file(file), json.dumps(settings), api_name="/run")

    assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/run"]
    alone = adapt.classify(archive, pack=small_pack, method="tepla", seed=1).model_dump(mode="json")
    served = call(archive, method="tepla", seed=1)
    assert served.keys() == alone.keys()
    assert (served["predictions"], served["steps"]) == (alone["predictions"], alone["steps"])
    assert call(HORSE)["method"] == "geos-plus"
    for settings, words in (
        ({"pack": str(tmp_path)}, "offers only"),
        ({"pack": "someone/pack"}, "offers only"),
        ({"iterations": 999}, "over the limit"),
    ):
        with pytest.raises(AppError, match=words):
            call(HORSE, **settings)
    with pytest.raises(AppError):  # a path that was never uploaded
        client.predict({"path": str(HORSE), "meta": {}}, "{}", api_name="/run")
