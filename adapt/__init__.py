"""Shift Lab: see domain shift, and watch a model adapt to it."""

from adapt.api import classify, load, start, wrap
from adapt.errors import Refusal

__all__ = ["Refusal", "classify", "load", "start", "wrap"]
