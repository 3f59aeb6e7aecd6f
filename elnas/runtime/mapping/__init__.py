"""From a back end's outputs to a map: tiles, strips and summaries."""
