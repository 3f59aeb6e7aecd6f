"""The kernel machine's settings."""

from typing import Literal

from pydantic import ConfigDict, Field

from elnas.records import Frozen


class KernelOptions(Frozen):
    """What the kernel machine is made of."""

    model_config = ConfigDict(title="The kernel machine (--model mkl)")

    kernel: Literal["gaussian", "polynomial"] = Field("gaussian", description="The kernels' kind.")
    metric: Literal["lmnn", "itml", "euclidean"] = Field("lmnn", description="Their distance.")
    weighting: Literal["simplex", "equal", "nmf", "knmf", "single"] = Field(
        "simplex", description="How the ten scales are combined; simplex is SimpleMKL."
    )
    front: Literal["auto", "bands", "pca", "mnf", "mixed"] = Field(
        "auto", description="The spectral front end; auto chooses on held-out pixels."
    )
    keep_brightness: bool = Field(
        False, description="Do not divide brightness out. The map then depends on the light."
    )
