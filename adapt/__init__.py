"""Shift Lab: see domain shift, and watch a model adapt to it."""

from adapt.api import classify, start
from adapt.errors import Refusal

__all__ = ["Refusal", "classify", "start"]
