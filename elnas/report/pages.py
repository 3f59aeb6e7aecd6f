"""The reports of `run` and `compare`, each one HTML file that loads nothing else."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import jinja2
import numpy as np
from matplotlib.figure import Figure

from elnas import __version__
from elnas.evaluate.audit import Audit, audit_split
from elnas.evaluate.compare import Comparison
from elnas.evaluate.score import Score
from elnas.evaluate.splits import LEGEND, TRAIN
from elnas.network.genotype import Genotype
from elnas.report import charts, search_charts
from elnas.report.pictures import VERDICTS, ScenePictures, panels
from elnas.runtime.card import ModelCard

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory


class RunFacts(NamedTuple):
    card: ModelCard
    score: Score | None
    unscored: str | None
    audit: Audit | None
    genotype: Genotype | None
    course: "SearchHistory | None"
    refit: bool


def run_page(facts: RunFacts, ground: ScenePictures, predicted: np.ndarray) -> str:
    course, score = facts.course, facts.score
    return _page(
        "run",
        ground,
        **facts._asdict(),
        overview=panels(ground.setting() | ground.result(predicted)),
        reliability=score and score.reliability and charts.reliability({"": score.reliability}),
        search=course and search_charts.section(course),
    )


def comparison_page(
    result: Comparison, ground: ScenePictures, maps: Mapping[str, np.ndarray]
) -> str:
    curves = {name: score.reliability for name, score in result.scores.items() if score.reliability}
    has_training = (ground.split.roles == TRAIN).any()
    radius = max(score.leakage.radius or 0 for score in result.scores.values())
    return _page(
        "compare",
        ground,
        result=result,
        audit=audit_split(ground.labels.ids, ground.split, radius) if has_training else None,
        overview=panels(ground.setting()),
        pictures={name: panels(ground.result(values)) for name, values in maps.items()},
        reliability=curves and charts.reliability(curves),
    )


def _page(name: str, ground: ScenePictures, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        image=_data_address,
        percent=lambda value: "–" if value is None else f"{100 * value:.1f}",
        count=lambda value: f"{value:,}",
    )
    return environment.get_template(f"{name}.html.j2").render(
        scene=ground.scene and ground.scene.name,
        classes=ground.classes,
        names={item.id: item.name for item in ground.classes},
        roles=LEGEND.classes,
        verdicts=VERDICTS.classes,
        version=__version__,
        **values,
    )


def _data_address(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(charts.render(figure)).decode()
