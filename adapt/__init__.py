"""Shift Lab: see domain shift, and watch a model adapt to it."""

import os

# Read by these libraries when they are imported.
os.environ["GRADIO_ANALYTICS_ENABLED"] = "False"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

from adapt.api import classify, start
from adapt.errors import Refusal

__all__ = ["Refusal", "classify", "start"]
