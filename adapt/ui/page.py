"""The whole page, and its one public endpoint."""

import secrets
from collections.abc import Sequence
from pathlib import Path

import gradio as gr
from gradio.utils import get_upload_folder

from adapt import limits
from adapt.serving.service import KEEP_SECONDS, Service
from adapt.serving.visitors import Visitors
from adapt.settings import Settings
from adapt.ui import inputs, markup
from adapt.ui.class_tab import ClassTab
from adapt.ui.endpoint import add_endpoint
from adapt.ui.folder_tab import FolderTab
from adapt.ui.guard import GuardedBlocks
from adapt.ui.image_tab import ImageTab
from adapt.ui.learn_tab import LearnTab
from adapt.ui.wire import Wire

_SWEEP_SECONDS = 300
_FOOTER = (
    "Your pictures go only to the computer that serves this page, which deletes them about an hour "
    "later, or a room's drawings when it closes. Doodles: Google's Quick, Draw! (CC BY 4.0); "
    "all credits are in assets/samples."
)


class Page:
    def __init__(self, service: Service) -> None:
        self.service, self.visitors = service, Visitors(service)
        service.upload_folder = Path(get_upload_folder())
        with GuardedBlocks(
            title="Shift Lab",
            analytics_enabled=False,
            fill_width=True,
            delete_cache=(_SWEEP_SECONDS, KEEP_SECONDS),
        ) as self.blocks:
            inputs.view("<h1>Shift Lab</h1>", elem_id="title")
            notice = inputs.view(elem_id="link-notice")
            with gr.Tabs(elem_id="tabs") as menu:
                with gr.Tab("Learn", id="learn"):
                    self.learn = LearnTab(service)
                with gr.Tab("One image", id="image"):
                    self.image = ImageTab(service)
                with gr.Tab("A folder", id="folder"):
                    folder = FolderTab(service)
                with gr.Tab("Class", id="class"):
                    room = ClassTab(service)
            inputs.view(markup.note(_FOOTER, "hint small-print"))
            tabs = [self.learn, self.image, folder, room]
            self.wire = Wire(self.visitors, menu, notice, {tab.tab: tab for tab in tabs})  # type: ignore[misc]
            add_endpoint(service)
        self.blocks.queue(default_concurrency_limit=None, max_size=500)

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
            head=f"<script>{inputs.script('wire')}</script>",
            footer_links=["api"],
            run_history=False,
            ssr_mode=False,
            max_threads=256,
            max_file_size=int(limits.UNPACKED.value * 1e9),
        )
        self.service.host = self.blocks.server_name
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
    models: Sequence[str] = (),
) -> None:
    page = Page(Service(packs, machine, models=models))
    page.launch(host, port, password)
    page.blocks.block_thread()
