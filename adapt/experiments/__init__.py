"""Benchmarks, and the plain forms of the methods that they and the tests compare against."""
