"""Lessons, their claims, and marking."""
