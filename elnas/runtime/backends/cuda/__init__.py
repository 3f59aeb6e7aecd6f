"""The CUDA engine: generates kernels for a model, and runs them on stored lines."""
