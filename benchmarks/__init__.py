"""Latency, throughput and accuracy benchmarks. Run each with `python -m benchmarks.NAME`."""
