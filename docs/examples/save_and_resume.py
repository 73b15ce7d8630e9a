"""Adapt to some doodles today, and go on from there with others tomorrow."""

import adapt

today = adapt.start("sample:doodle", sources="cartoon", limit=64)
today.finish()
today.save("doodles.safetensors")

tomorrow = adapt.classify("sample:doodle", resume="doodles.safetensors", limit=64, seed=1)
print(f"frozen: {tomorrow.frozen_accuracy:.0%}, adapted: {tomorrow.accuracy:.0%}")
