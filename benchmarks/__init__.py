"""Side-by-side benchmarks of jaxstat and its peers. Run `python -m benchmarks --help`."""
