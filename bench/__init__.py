"""The benchmarks of docs/performance.md. They measure; they assert only that each run did its work."""
