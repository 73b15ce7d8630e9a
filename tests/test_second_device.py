import os
import subprocess
import sys
from pathlib import Path

from adapt.methods import BUILT_IN

TESTS = Path(__file__).parent


def test_every_method_training_and_resuming_keep_to_their_device(small_pack, make_tree, make_model):
    data = make_tree(emoji={"dog": 4, "house": 4})
    command = [sys.executable, TESTS / "on_a_second_device.py", small_pack, data, make_model()]
    environment = os.environ | {"PYTHONPATH": str(TESTS.parent)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr[-3000:]
    assert ended.stdout.split() == [method.name for method in BUILT_IN]
