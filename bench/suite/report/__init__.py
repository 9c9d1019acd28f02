"""Turns the result files into the tables and the chart of docs/benchmarks.md."""
