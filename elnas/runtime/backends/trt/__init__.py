"""TensorRT: builds engines, rebuilds stale ones, and runs them."""
