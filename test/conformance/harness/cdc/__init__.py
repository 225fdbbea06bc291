"""Change data capture: a source database, a workload on it, and the comparison with `latest`."""
