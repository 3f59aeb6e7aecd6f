"""The CUDA sources, which NVRTC compiles on the device that runs them."""
