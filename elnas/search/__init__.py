"""EL-NAS: operations, genotype, supernet, edge decisions and training."""
