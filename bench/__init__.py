"""Benchmarks. Each module writes its own section of the docs; see docs/benchmarks.md."""
