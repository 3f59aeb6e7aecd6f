"""The network: operations, genotype, modules and the checkpoint file."""
