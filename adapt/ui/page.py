"""The whole page, and its one public endpoint."""

import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import gradio as gr

from adapt import limits
from adapt.errors import Refusal
from adapt.links import Link, read_link
from adapt.serving.lab import KEEP_SECONDS, Lab
from adapt.settings import Settings
from adapt.ui import class_tab, folder_tab, image_tab, inputs, learn_tab, markup
from adapt.ui.controls import EVENT
from adapt.ui.endpoint import add_endpoint
from adapt.ui.guard import GuardedBlocks

_SWEEP_SECONDS = 300
_FOOTER = (
    "Your pictures go only to the computer that serves this page, which deletes them about an hour "
    "later, or a room's drawings when it closes. Doodles: Google's Quick, Draw! (CC BY 4.0); "
    "all credits are in assets/samples."
)


class Page:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        with GuardedBlocks(
            title="Shift Lab",
            analytics_enabled=False,
            fill_width=True,
            delete_cache=(_SWEEP_SECONDS, KEEP_SECONDS),
        ) as self.blocks:
            inputs.view("<h1>Shift Lab</h1>", elem_id="title")
            self.notice = inputs.view(elem_id="link-notice")
            # A room's secret stays out of the address, which the projector shows. It is made
            # outside the tabs, which do not exist in the browser until they are opened.
            secret = gr.BrowserState("", storage_key="shift-lab-room")
            with gr.Tabs(elem_id="tabs") as self.tabs:
                with gr.Tab("Learn", id=learn_tab.TAB):
                    self.learn = learn_tab.LearnTab(lab)
                with gr.Tab("One image", id=image_tab.TAB):
                    self.image = image_tab.ImageTab(lab)
                with gr.Tab("A folder", id=folder_tab.TAB):
                    self.folder = folder_tab.FolderTab(lab)
                with gr.Tab("Class", id=class_tab.TAB):
                    self.room = class_tab.ClassTab(lab, secret)
            inputs.view(markup.note(_FOOTER, "hint small-print"))

            self.learn.view.select(self._invite, None, [self.tabs, self.image.input_tabs], **EVENT)
            restored = {self.notice, self.tabs, self.image.controls.dial}
            restored |= {*self.learn.outputs, *self.folder.outputs, *self.room.outputs}
            restored |= self.image.controls.components | self.folder.controls.components
            loaded = self.blocks.load(self._open, None, restored, **EVENT)
            self.image.open_on(loaded.then)
            self.blocks.load(self.room.resume, secret, self.room.outputs, **EVENT)
            self.blocks.unload(self._leave)

            add_endpoint(lab)
        self.blocks.queue(default_concurrency_limit=None, max_size=500)

    def _invite(self, event: gr.EventData) -> tuple[Any, Any]:
        if event.choice == "folder":
            return gr.Tabs(selected=folder_tab.TAB), gr.skip()
        way = "draw" if event.choice == "draw" else "upload"
        return gr.Tabs(selected=image_tab.TAB), gr.Tabs(selected=way)

    def _open(self, request: gr.Request) -> Iterator[dict[Any, Any]]:
        visitor = self.lab.visitor(request.session_hash)
        try:
            link: Link | None = read_link(urlencode(dict(request.query_params)))
            if link:
                yield {self.tabs: gr.Tabs(selected=link.tab)}
            if link and link.tab == image_tab.TAB:
                yield self.image.restored(link, visitor)
            if link and link.tab == learn_tab.TAB:
                yield self.learn.opened(visitor, link.lesson, link)
            if link and link.tab == class_tab.TAB and link.room:
                yield self.room.restored(link)
            is_for_folder = link and link.tab == folder_tab.TAB
            yield from self.folder.opened(link if is_for_folder else None, visitor)
        except Refusal as refusal:
            yield {self.notice: markup.refusal(refusal)}
            yield from self.folder.opened(None, visitor)

    def _leave(self, request: gr.Request) -> None:
        """Gradio would keep all that the page last showed, its pictures included, for good."""
        self.lab.leave(request.session_hash)
        self.blocks.state_holder.session_data.pop(str(request.session_hash), None)

    def launch(
        self, host: str | None = None, port: int | None = None, password: str | None = None
    ) -> str:
        """Returns the address once the page is up."""

        def admits(name: str, given: str) -> bool:
            return secrets.compare_digest(given.encode(), str(password).encode())

        _, address, _ = self.blocks.launch(
            server_name=host,
            server_port=port,
            auth=admits if password else None,
            auth_message="Give any name, and the password from your lecturer.",
            prevent_thread_lock=True,
            theme=_theme(),
            css=(Path(__file__).parent / "page.css").read_text("utf-8"),
            footer_links=["api"],
            run_history=False,
            ssr_mode=False,
            max_threads=256,
            max_file_size=int(limits.UNPACKED.value * 1e9),
        )
        self.lab.host = self.blocks.server_name
        self.image.warm_up()
        self.learn.warm_up()
        return address


def _theme() -> gr.Theme:
    fonts = ["Segoe UI", "Helvetica Neue", "Arial", "sans-serif"]
    return gr.themes.Default(primary_hue="blue", neutral_hue="gray", font=fonts).set(
        # The defaults are too faint for a projector.
        body_text_color_subdued="*neutral_600",
        body_text_color_subdued_dark="*neutral_300",
        block_title_text_color="*body_text_color",
        block_title_text_weight="600",
        button_primary_background_fill="#0072b2",
        button_primary_background_fill_dark="#0072b2",
    )


def serve(
    packs: Sequence[str],
    machine: Settings,
    host: str | None,
    port: int | None,
    password: str | None,
) -> None:
    page = Page(Lab(packs, machine))
    page.launch(host, port, password)
    page.blocks.block_thread()
