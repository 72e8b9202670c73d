"""Kratix: Promises, and the releases that fetch them."""
