"""Scripts that produce the docs' measurements and images. Run them from Testing/, as `python -m benchmarks.NAME`."""
