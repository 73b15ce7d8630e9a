"""The folder tab's choice of pictures, with what follows from it: domain, labels and sources."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from adapt import limits, methods
from adapt.data import catalogue
from adapt.data.hub_sets import PACS
from adapt.data.layout import SeveralDomains
from adapt.data.target import TargetSet, read_target
from adapt.errors import Refusal
from adapt.plan import make_plan, source_names
from adapt.serving.lab import Lab
from adapt.serving.visitor import Visitor
from adapt.settings import Settings
from adapt.ui import inputs, markup, stream_view, target_view
from adapt.ui.controls import EVENT, Controls, Values
from adapt.ui.watching import downloading

UPLOAD = "upload"
DEFAULT = "sample:doodle"
_SOURCES_INFO = "The domains that the models were trained on. Tick one during a run and it joins."
_NAMED = [
    *((f"Sample: {name}", f"sample:{name}") for name in catalogue.SAMPLE_DOMAINS),
    *((f"PACS from the Hub: {markup.spoken(n)}", f"pacs:{n}") for n in PACS.domains),
]
_readers = ThreadPoolExecutor(2, "read")  # bounds the memory that visitors' decoding can take


class FolderInput:
    def __init__(self, lab: Lab, controls: Controls) -> None:
        self.lab, self.controls = lab, controls
        self.data = gr.Dropdown(
            [*_NAMED, ("Your upload", UPLOAD)],
            value=DEFAULT,
            label="Pictures",
            info="A sample, PACS, or your own from below.",
            filterable=False,
        )
        most = {"pictures": limits.PICTURES.value, "bytes": limits.UNPACKED.value * 1e9}
        self.picker = inputs.folder_picker(most)
        self.domain = gr.Radio(
            label="Which domain is the target?", info="The others are left out.", visible=False
        )

    def add_sources(self) -> None:
        names = source_names(self.lab.pack(self.lab.default_pack), "sources")
        self.sources = self.controls.by_name["sources"] = gr.CheckboxGroup(
            [(markup.spoken(name), name) for name in names],
            value=list(names),
            label="Sources",
            info=_SOURCES_INFO,
            elem_id="sources",
        )

    def add_preview(self) -> None:
        with self.controls.dial:
            self._preview = inputs.view()

    def add_summary(self) -> None:
        self.notice = inputs.view(elem_id="folder-notice")
        self.summary = inputs.view(elem_id="folder-summary")
        with gr.Row(visible=False, elem_id="mapping") as self._mapping:
            self.unknown = gr.Dropdown(
                label="Treat this folder", info="Its name is no class.", filterable=False
            )
            self.known = gr.Dropdown(
                label="as this class", info="So that it is scored.", filterable=False
            )
            self.map_button = gr.Button("Map it")
        shown_by = ("pack", "method", "shift", "severity", "seed")
        self.inputs = {self.data, *(self.controls[name] for name in shown_by)}
        self.outputs: list[Any] = [self.notice, self.summary, self.data, self.domain, self.sources]
        self.outputs += [self._mapping, self.unknown, self.known, self._preview]

    def listen(self) -> None:
        controls, chosen, outputs = self.controls, self.inputs, self.outputs
        gr.on([self.data.input, controls["pack"].input], self.choose, chosen, outputs, **EVENT)
        self.picker.upload(self.receive, chosen | {self.picker}, outputs, **EVENT)
        self.domain.input(self.choose_domain, chosen | {self.domain}, outputs, **EVENT)
        self.map_button.click(self.map_label, chosen | {self.unknown, self.known}, outputs, **EVENT)
        controls["method"].input(self.change_method, chosen, outputs, **EVENT)
        controls.method_chosen.then(self.change_method, chosen, outputs, **EVENT)
        dial = [controls["shift"].input, controls["severity"].input]
        gr.on(dial, self.preview, chosen, outputs, trigger_mode="always_last", **EVENT)

    def preview(self, values: Values, request: gr.Request) -> Values:
        try:
            return self._summarised(self.lab.visitor(request.session_hash), values)
        except Refusal as refusal:
            return {self.notice: markup.refusal(refusal)}

    def choose(self, values: Values, request: gr.Request) -> Iterator[Values]:
        visitor = self.lab.visitor(request.session_hash)
        yield from self.read(visitor, values, values[self.data], visitor.upload)

    def receive(self, values: Values, request: gr.Request) -> Iterator[Values]:
        visitor = self.lab.visitor(request.session_hash)
        yield from self.read(visitor, values, UPLOAD, values[self.picker])

    def choose_domain(self, values: Values, request: gr.Request) -> Iterator[Values]:
        visitor = self.lab.visitor(request.session_hash)
        yield from self.read(visitor, values, UPLOAD, visitor.upload, values[self.domain])

    def map_label(self, values: Values, request: gr.Request) -> Values:
        visitor = self.lab.visitor(request.session_hash)
        if values[self.unknown] and values[self.known]:
            visitor.labels[values[self.unknown]] = values[self.known]
        return self._summarised(visitor, values)

    def change_method(self, values: Values, request: gr.Request) -> Values:
        """The two kinds of model have sources of their own, so a change of kind resets them."""
        visitor = self.lab.visitor(request.session_hash)
        if visitor.kind == methods.find(values[self.controls["method"]]).kind:
            return {self.sources: gr.skip()}
        return self._default_sources(visitor, values)

    def read(
        self,
        visitor: Visitor,
        values: Values,
        data: str,
        upload: str | None = None,
        domain: str | None = None,
    ) -> Iterator[Values]:
        classes = self.lab.pack(values[self.controls["pack"]]).classes
        reading = _readers.submit(_read, data, upload, classes, domain)
        while not wait([reading], 0.5).done:
            yield {self.notice: downloading() or stream_view.progress("Reading the pictures…")}
        try:
            target = reading.result()
            if data == UPLOAD:
                self.lab.refuse_if_full(visitor, target)
        except SeveralDomains as several:
            visitor.upload, visitor.target, visitor.data = upload, None, UPLOAD
            question = "This set has several domains: choose the target under the upload box."
            yield {
                self.notice: markup.note(question, "warning"),
                self.summary: "",
                self.data: UPLOAD,
                self.domain: gr.update(choices=several.domains, value=None, visible=True),
            }
            return
        except Refusal as refusal:
            yield {self.notice: markup.refusal(refusal), self.data: visitor.data or DEFAULT}
            return
        visitor.upload = upload or visitor.upload
        visitor.target, visitor.data, visitor.labels = target, data, {}
        shown = {self.notice: "", self.data: data, self.domain: gr.update(visible=bool(domain))}
        yield shown | self._summarised(visitor, values) | self._default_sources(visitor, values)

    def target(self, visitor: Visitor, values: Values) -> TargetSet:
        if visitor.target is None:
            classes = self.lab.pack(values[self.controls["pack"]]).classes
            try:
                visitor.target = _read(values[self.data], visitor.upload, classes, None)
            except SeveralDomains:
                raise Refusal("Choose which domain is the target first.") from None
        return visitor.target

    def _summarised(self, visitor: Visitor, values: Values) -> Values:
        classes = self.lab.pack(values[self.controls["pack"]]).classes
        target = self.target(visitor, values).relabelled(visitor.labels, classes)
        unknown = list(self.target(visitor, values).unknown_labels)
        shifted = partial(self.controls.shifted, values=values)
        return {
            self.summary: target_view.describe(target, shifted),
            self._preview: target_view.preview(target, shifted),
            self._mapping: gr.update(visible=bool(unknown)),
            self.unknown: gr.update(choices=unknown, value=next(iter(target.unknown_labels), None)),
            self.known: gr.update(choices=list(classes), value=None),
        }

    def _default_sources(self, visitor: Visitor, values: Values) -> Values:
        pack = self.lab.pack(values[self.controls["pack"]])
        method = methods.find(values[self.controls["method"]])
        visitor.kind = method.kind
        names = used = source_names(pack, method.kind)
        own: tuple[str, ...] = ()
        if names and visitor.target:
            plan = make_plan(
                pack, visitor.target, Settings(method=methods.FROZEN[method.kind].name)
            )
            used, own = plan.sources, plan.left_out
        undo = f"Left out {markup.listed(own)}: it was trained on this very domain. Tick to undo."
        update = gr.update(
            choices=[(markup.spoken(name), name) for name in names],
            value=list(used),
            info=markup.as_plain_markdown(undo) if own else _SOURCES_INFO,
        )
        return {self.sources: update}


def _read(data: str, upload: str | None, classes: tuple[str, ...], domain: str | None) -> TargetSet:
    if data != UPLOAD:
        return catalogue.named_target(data, classes)
    if upload is None or not Path(upload).is_file():
        raise Refusal("There is no upload yet, or it has expired: choose a folder, files or a zip.")
    return read_target(upload, classes, domain)
