"""Benchmarks. Run each from the repository's root, as `python -m benchmarks.NAME`.

They share `data`, `harness`, `reports` and `scripted`. `peers`, `projects` and `workload` are what some run on.
"""
