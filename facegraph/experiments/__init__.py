"""What the notebooks and benchmarks call: data folders, experiments, plots and tables."""
