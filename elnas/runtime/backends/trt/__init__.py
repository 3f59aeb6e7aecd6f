"""TensorRT: building engines, keeping them fresh, and running them."""
