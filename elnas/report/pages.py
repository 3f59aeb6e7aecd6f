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
from elnas.evaluate.score import NEAR_CHANCE_ADVICE, Score
from elnas.evaluate.splits import TRAIN
from elnas.report import charts, search_charts, text
from elnas.report.pictures import VERDICTS, ScenePictures, panels
from elnas.runtime.card import ModelCard
from elnas.scene.opening import source_name

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory


class RunFacts(NamedTuple):
    """The model that a run scored, and the scene that its report shows."""

    card: ModelCard
    score: Score | None
    audit: Audit | None
    history: "SearchHistory | None"
    scene: ScenePictures
    result: dict[str, np.ndarray]  # the pictures of the map and of its errors


def run_page(facts: RunFacts, metrics: text.Metrics) -> str:
    """Return the HTML report of a run."""
    score = facts.score
    return _page(
        "run",
        facts.scene,
        card=facts.card,
        score=score,
        audit=facts.audit,
        metrics=metrics,
        near_chance_advice=NEAR_CHANCE_ADVICE,
        folds_note=text.folds_note(metrics),
        coverage_note=text.coverage_note(metrics),
        overview=panels(facts.scene.setting() | facts.result),
        reliability=score and score.reliability and charts.reliability({"": score.reliability}),
        search=facts.history and search_charts.section(facts.history),
    )


def comparison_page(
    result: Comparison, scene: ScenePictures, maps: Mapping[str, np.ndarray]
) -> str:
    """Return the HTML report of a comparison. `maps` holds each map's class ids by its name."""
    curves = {name: score.reliability for name, score in result.scores.items() if score.reliability}
    has_training = (scene.split.roles == TRAIN).any()
    radius = max(score.leakage.radius or 0 for score in result.scores.values())
    return _page(
        "compare",
        scene,
        result=result,
        audit=audit_split(scene.labels.ids, scene.split, radius) if has_training else None,
        overview=panels(scene.setting()),
        pictures={name: panels(scene.result(values)) for name, values in maps.items()},
        reliability=curves and charts.reliability(curves),
    )


def _page(name: str, scene: ScenePictures, **values: object) -> str:
    """Return the template of this name, filled in. Every value is escaped as text."""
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
        scene=None if scene.scene is None else source_name(scene.scene),
        classes=scene.classes,
        names={item.id: item.name for item in scene.classes},
        roles=scene.roles_legend.classes,
        roles_title=scene.roles_title,
        verdicts=VERDICTS.classes,
        version=__version__,
        **values,
    )


def _data_address(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(charts.render(figure)).decode()
