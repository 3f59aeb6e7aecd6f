"""The CUDA engine: it writes kernels for a model, and runs them on stored lines."""
