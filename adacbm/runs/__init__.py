"""What names a run, and what is stored of runs and sweeps."""
