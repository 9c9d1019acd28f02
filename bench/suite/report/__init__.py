"""Turns the result files into tables for the terminal and the docs, and a chart."""
