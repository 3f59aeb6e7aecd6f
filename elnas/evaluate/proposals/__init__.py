"""Where to label next: patches that a model is unsure of, and that are unlike each other."""
