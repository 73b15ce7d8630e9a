"""Run by test_second_device.py. A tensor left on the wrong device raises here, as on a GPU."""

import sys
import tempfile
from pathlib import Path

import pytest
import torch
from simulated_device import Simulated
from torch import nn

import adapt
from adapt import backend
from adapt.data.catalogue import named_target
from adapt.engine.single import SingleRun
from adapt.methods import METHODS
from adapt.models.pack import open_pack
from adapt.settings import Settings
from adapt.training import loop
from adapt.training import train as training
from adapt.training.export import export
from adapt.training.options import Options

backend.choose = training.choose = lambda *_: backend.Backend("sim")


def train(data, out, **options):
    return training.train(str(data), out, Options(**options), Settings())


def training_and_resuming(data, out):
    tiny = {"epochs": 1, "size": 64, "batch_size": 4}
    first = train(data, out / "first", **tiny)
    train(data, out / "quick", quick=True, size=64, networks="sources")
    loop.SAVE_EVERY, save = 0, loop._save

    def save_and_die(*arguments):
        save(*arguments)
        if arguments[3] == 3:  # of four steps, so the mean of the second half has begun
            raise KeyboardInterrupt

    loop._save = save_and_die
    polish = {"start_from": first.folder, "recipe": "polish", "epochs": 2, "batch_size": 4}
    for _ in ("sources", "ges"):
        with pytest.raises(KeyboardInterrupt):
            train(data, out / "polished", **polish)
    train(data, out / "polished", **polish)
    loop.SAVE_EVERY = 60
    return train(data, out / "jigen", **tiny, variant="jigen", networks="ges").folder


def every_method(pack, jigen):
    for name, method in METHODS.items():
        stream = {"limit": 17, "batch_size": 8, "sources": "photo,sketch", "joins": "photo=1"}
        settings = stream if method.is_stream else {"limit": 2}
        settings |= {"method": name, "pack": jigen if name == "jigen-os" else pack}
        settings |= {} if method.ignores("iterations") else {"iterations": 1}
        run = adapt.start("sample:emoji", **settings)
        next(run)
        run.set_aside()
        assert run.finish().device == "sim"
        print(name)
    for more in ({"scrambles": 4, "trace": True}, {"move_backbone": True}):
        adapt.classify("sample:emoji", pack=pack, method="geos", limit=1, iterations=1, **more)
    opened = open_pack(pack)
    single = SingleRun(named_target("sample:emoji", opened.classes), Settings(limit=1), opened)
    single.advance(1)
    single.guess(0)


def any_module(out):
    module = nn.Sequential(
        nn.Conv2d(3, 8, 3, 4, 1), nn.BatchNorm2d(8), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )
    module = module.extend([nn.Linear(8, 5)]).to("sim")
    for name, method in METHODS.items():
        if method.is_stream and not method.uses_labels:
            adapter = adapt.wrap(module, name)
            adapter(torch.rand(8, 3, 64, 64))
            adapter.save(out / "wrapped")
            assert (
                adapt.load(out / "wrapped", module)(torch.rand(8, 3, 64, 64)).device.type == "sim"
            )


def a_stock_model(location, out):
    run = adapt.start("sample:emoji", model=location, classes="a,c", limit=16, batch_size=8)
    assert run.finish().device == "sim"
    run.save(out / "state")
    export(adapt.start("sample:emoji", resume=out / "state", limit=16), out / "exported")


with Simulated(), tempfile.TemporaryDirectory() as folder:
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2).to("sim") + torch.ones(2)
    any_module(Path(folder))
    a_stock_model(sys.argv[3], Path(folder))
    every_method(sys.argv[1], training_and_resuming(sys.argv[2], Path(folder)))
