"""The kernel machine's settings."""

from typing import Literal

from pydantic import ConfigDict, Field

from elnas.records import Frozen


class KernelOptions(Frozen):
    """The kernel machine's kernel, metric and features."""

    model_config = ConfigDict(title="The kernel machine (--model mkl)")

    kernel: Literal["gaussian", "polynomial"] = Field("gaussian", description="The type of kernel.")
    metric: Literal["lmnn", "itml", "euclidean"] = Field("lmnn", description="The distance metric.")
    weighting: Literal["simplex", "equal", "nmf", "knmf", "single"] = Field(
        "simplex", description="How the ten scales are combined; simplex is SimpleMKL."
    )
    front: Literal["auto", "bands", "pca", "mnf", "mixed"] = Field(
        "auto", description="The spectral front end; auto chooses on held-out pixels."
    )
    keep_brightness: bool = Field(
        False, description="Do not divide brightness out. The map then depends on the light."
    )
