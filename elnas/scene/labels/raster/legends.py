"""Finds the table of classes that an annotation tool writes along with its masks."""

from pathlib import Path

from elnas.scene.class_tables import ClassTable, read_class_table

LEGENDS = (  # the masks' pattern, and the table's path from their folder
    ("*", "labelmap.txt"),  # CVAT
    ("SegmentationClass/*", "../labelmap.txt"),
    ("*annot/*", "../label_colors.txt"),
    ("*.png", "label_colors.txt"),
    ("*_mask.png", "_classes.csv"),  # Roboflow
    ("label.png", "label_names.txt"),  # LabelMe
    ("SegmentationClass*/*", "../class_names.txt"),
)


def find_legend(mask: Path) -> Path | None:
    """Return the table that belongs to a mask by its tool's convention, if there is one."""
    tables = (mask.parent / name for pattern, name in LEGENDS if mask.absolute().match(pattern))
    return next((path for path in tables if path.is_file()), None)


def read_legend(mask: Path) -> ClassTable:
    """Return the classes of a mask's table, or none."""
    return read_class_table(find_legend(mask) if mask.is_file() else None)
