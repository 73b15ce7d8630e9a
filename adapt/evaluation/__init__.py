"""Scores, diagnostics and the result. Only here do labels meet answers."""
