"""Runs a model over scenes and streams, without torch.

Terms used throughout this package:

- recipe: how a scene's stored values become the model's input (bands, gains, nodata, repairs).
- strip: consecutive whole lines of a map. Maps are produced and written strip by strip.
- tile: the rectangle of a strip that one worker computes in one call.
- halo: the `radius` pixels on each side of a tile, which the model reads but does not classify.
- sweep: a back end's state for one range of columns, which maps their tiles from top to bottom.
- lane: one worker's session and buffers in ONNX Runtime, TensorRT or torch.
- stage: the layers between two spatial layers. The C and CUDA engines run them in one pass.
- ring: a ring buffer of a layer's last lines, kept by a sweep so that no line is computed twice.

Inside the C and CUDA kernels, "lane" and "tile" have their usual SIMD and tensor-core meanings.
"""
