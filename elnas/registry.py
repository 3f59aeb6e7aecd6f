"""The model families. `pipeline.fitting.families` has the code that fits each."""

from typing import Literal, NamedTuple

FamilyName = Literal["nas", "mkl"]  # as `model` takes it, and as a model card stores it


class FamilySpec(NamedTuple):
    """What the rest of elnas needs to know about a family, without importing torch."""

    name: FamilyName
    title: str
    noun: str  # in messages
    settings: str  # the field of `Job` that holds its options
    uses_torch: bool  # then it takes the training options, and has a .pt form and an INT8 form


NETWORK = FamilySpec("nas", "EL-NAS network", "a network", "searching", uses_torch=True)
KERNEL_MACHINE = FamilySpec(
    "mkl", "multiple-kernel SVM", "the kernel machine", "kernel", uses_torch=False
)
FAMILIES = {family.name: family for family in (NETWORK, KERNEL_MACHINE)}
