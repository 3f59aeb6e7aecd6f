"""What `elnas sample` prints."""

from collections import Counter

from elnas.report.text import Metrics, class_title, one_line, percent, table_text


def sample_text(sample: Metrics) -> str:
    """Return how many points each class of the map got."""
    rows = [
        (class_title(row), percent(row["mapped_share"]), row["points"]) for row in sample["classes"]
    ]
    return table_text(("Class", "% of the map", "Points"), [*rows, ("all", "", sample["points"])])


def proposals_text(proposals: Metrics) -> str:
    """Return how many patches were proposed for each reason, and the classes to fill in."""
    side = proposals["patch_size"]
    reasons = Counter(patch["reason"] for patch in proposals["patches"])
    listing = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
    classes = "; ".join(map(class_title, proposals["classes"]))
    return (
        f"{reasons.total()} patches of {side}×{side} pixels, the most useful first: {listing}.\n"
        f"The model's classes: {one_line(classes)}.\n"
        "Split a patch that covers two classes, and leave empty what you cannot tell."
    )
