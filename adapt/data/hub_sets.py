"""Data sets on the Hub: parquet files with the columns image, domain and label."""

__lazy_modules__ = ["pyarrow.parquet"]

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyarrow.parquet import read_schema, read_table

from adapt.data import hub
from adapt.data.entries import Entry
from adapt.data.images import LONGEST_SIDE
from adapt.data.target import TargetSet, read_entries


@dataclass(frozen=True)
class HubSet:
    repository: str
    revision: str
    parts: int
    domains: tuple[str, ...]
    known_labels: tuple[str, ...] = ()  # if empty, the files' own list serves

    def labels(self) -> Sequence[str]:
        """In the order of the label column, which need not be any pack's."""

        if self.known_labels:
            return self.known_labels
        notes = read_schema(self._part(0)).metadata[b"huggingface"]
        return json.loads(notes)["info"]["features"]["label"]["names"]

    def read(self, domain: str, classes: Sequence[str], side: int = LONGEST_SIDE) -> TargetSet:

        parts, labels = [self._part(number) for number in range(self.parts)], self.labels()
        rows = read_table(parts, filters=[("domain", "=", domain)]).to_pylist()
        entries = []
        for number, row in enumerate(rows):
            data, name = row["image"]["bytes"], row["image"]["path"] or f"{number:05}"
            file = f"{labels[row['label']]}/{name}"
            entries.append(Entry(file, len(data), partial(io.BytesIO, data)))
        entries.sort(key=lambda entry: entry.path)
        return read_entries(entries, domain, classes, side=side)

    def _part(self, number: int) -> Path:
        file = f"data/train-{number:05}-of-{self.parts:05}.parquet"
        return hub.download(self.repository, file, self.revision, repo_type="dataset")


PACS = HubSet(
    "flwrlabs/pacs",
    "394113073258ead631f617d2e13bb377c0715c4b",
    1,
    ("photo", "art_painting", "cartoon", "sketch"),
    ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person"),
)
OFFICE_HOME = HubSet(
    "flwrlabs/office-home",
    "d430d44779e929b335be368ab3456484e5de36bb",
    3,
    ("Art", "Clipart", "Product", "Real World"),
)
HUB_SETS = {"pacs": PACS, "office-home": OFFICE_HOME}
