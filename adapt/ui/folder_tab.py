"""A folder: a stream of pictures through any method, live."""

import gradio as gr

from adapt.data import catalogue
from adapt.data.hub_sets import PACS
from adapt.engine.plan import source_names
from adapt.methods import METHODS
from adapt.serving.service import Service
from adapt.serving.sessions.folder import ADVANCED, FolderSession
from adapt.serving.sessions.pictures import UPLOAD
from adapt.serving.streams import Seen
from adapt.ui import diagram, inputs, markup, status_view, stream_view, table_view, target_view
from adapt.ui.controls import Controls, choices, refusal_of
from adapt.ui.wire import Drawing, Screen

_SETS = [
    *((f"Sample: {name}", f"sample:{name}") for name in catalogue.SAMPLE_DOMAINS),
    *((f"PACS from the Hub: {markup.spoken(n)}", f"pacs:{n}") for n in PACS.domains),
    ("Your upload", UPLOAD),
]
_SOURCES = "The models, by their training domain or name. Tick one during a run and it joins."
_EMPTY = markup.note(
    "Press Run. The models meet the pictures one batch at a time and never see a label; labels "
    "only score them. You will see accuracy beside the frozen models', how hard each source is "
    "pushed to change, and how they vote.",
    "placeholder",
)
_KEPT = "A run is kept. The next one that you start or open races against it; Reset forgets it."


class FolderTab(Controls):
    def __init__(self, service: Service) -> None:
        super().__init__(service, "folder")
        with gr.Row():
            with gr.Column(scale=1, min_width=300, elem_classes="side"):
                self._add_controls()
            with gr.Column(scale=3, min_width=320):
                self.notice, self.summary = self.view("notice"), self.view("summary")
                with gr.Row(visible=False, elem_id="mapping") as self.mapping:
                    self.add_menu("unknown", "Treat this folder", "Its name is no class.")
                    self.add_menu("known", "as this class", "So that it is scored.")
                    self.add_button("Map it", "map_label")
                self.diagram, self.status = self.view("diagram"), self.view("status")
                self.runs, self.table = self.view("view"), self.view("table")

    def _add_controls(self) -> None:
        self.add_menu("data", "Pictures", "A sample, PACS, or your own from below.", _SETS)
        inputs.folder_picker()
        self.fields["domain"] = gr.Radio(
            label="Which domain is the target?", info="The others are left out.", visible=False
        )
        with gr.Row(elem_classes="buttons"):
            for name in ("Run", "Pause", "Step", "Stop", "Reset"):
                is_run = name == "Run"
                self.add_button(name, name.lower(), is_run, reveals="folder-diagram" * is_run)
        self.add_method(METHODS)
        self.fields["sources"] = gr.CheckboxGroup(
            value=[], label="Sources", info=_SOURCES, elem_id="sources"
        )
        with self.add_shift_dial():
            self.preview = self.view("preview")
        with gr.Accordion("Race", open=False, elem_id="folder-race") as self.race:
            self.fields["rivals"] = gr.Dropdown(
                [(method.title, name) for name, method in METHODS.items()],
                value=[],
                multiselect=True,
                label="Race against",
                info="These methods run on the same stream, and share one plot.",
                elem_id="rivals",
            )
            self.add_button("Keep this run, to race the next against it", "keep", size="md")
            self.kept = self.view("kept")
        with gr.Accordion("Advanced", open=False, elem_id="folder-advanced"):
            self.add_more_methods()
            self.add_pack(self.service.stock)
            self.add_settings(*ADVANCED)
        with gr.Accordion("Share, save and open", open=False):
            self.add_sharing()
            inputs.run_picker()

    def draw(self, session: FolderSession, screen: Screen) -> Drawing:
        fields, pictures, shown = self.fields, session.pictures, session.shown
        rivals, link = [METHODS[name] for name in session.form.rivals], session.opened_with
        undo = f"Left out {markup.listed(session.left_out)}: it was trained on this very domain."
        is_left_out = session.left_out and not {*session.left_out} & {*session.value("sources")}
        dial = [session.value(name) for name in ("shift", "severity", "seed")]
        looks = (id(pictures), pictures.version, *dial, *session.labels.items())

        def details(seen: list[Seen], has_ended: bool) -> str:
            return stream_view.details(seen, has_ended, self.tab, shown.kept if shown else None)

        return {
            **self.draw_method(session.method, rivals),
            **self.draw_dial(session),
            **self.draw_sharing(session, screen),
            **({self.race: {"open": True}} if link and link.race else {}),
            fields["domain"]: {
                "choices": choices(pictures.domains),
                "visible": bool(pictures.domains),
            },
            fields["sources"]: {
                "choices": choices(source_names(session.pack, session.method.family)),
                "info": markup.as_plain_markdown(f"{undo} Tick to undo.")
                if is_left_out
                else _SOURCES,
            },
            fields["classes"]: {"visible": session.form.pack in self.service.stock},
            fields["unknown"]: {"choices": choices(session.unmapped)},
            fields["known"]: {"choices": choices(session.pack.classes)},
            self.mapping: {"visible": bool(session.unmapped)},
            self.kept: markup.note(_KEPT, "saved") if session.kept else "",
            self.notice: refusal_of(session) or target_view.state(pictures),
            self.summary: screen.cached("summary", looks, lambda: target_view.describe(session)),
            self.preview: screen.cached("preview", looks, lambda: target_view.preview(session)),
            self.diagram: diagram.of_folder(session),
            self.status: status_view.staleness(session, "Run")
            + status_view.status(self.service, shown),
            self.runs: status_view.runs(shown, screen, self.tab, details, self.tab)
            or ("" if shown else _EMPTY),
            self.table: table_view.of_folder(session, screen),
        }
