"""The reports of `run` and `compare`, each a self-contained HTML file."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from elnas import __version__
from elnas.evaluate.leakage.audit import Audit, audit_split
from elnas.evaluate.scores.comparison import Comparison
from elnas.evaluate.scores.score import NEAR_CHANCE_ADVICE, Score
from elnas.evaluate.splits import LEGEND, TRAIN
from elnas.registry import FAMILIES
from elnas.report import charts, search_charts, templates, text
from elnas.report.band_importance import BandGroup, leading_bands
from elnas.report.class_spectra import band_positions
from elnas.report.map_data import data_url
from elnas.report.pictures import VERDICTS, ScenePictures, panels
from elnas.report.table_rows import SuspectRow, class_rows, most_confused, most_confused_pair
from elnas.runtime.mapping.summary import Summary
from elnas.runtime.model.card import ModelCard
from elnas.scene.schema import ClassInfo

if TYPE_CHECKING:
    from elnas.search.strategy import SearchHistory


class RunFacts(NamedTuple):
    """Everything that a run's report shows besides the metrics."""

    card: ModelCard  # of the model that was scored
    score: Score | None
    audit: Audit | None
    history: "SearchHistory | None"
    classes: Sequence[ClassInfo]  # of all labels
    scene_names: Sequence[str]
    summaries: Sequence[Summary]  # of each scene's map
    map: dict[str, Any] | None  # None for tables of spectra
    suspects: Sequence[SuspectRow]
    spectra: dict[str, Any]
    band_groups: Sequence[BandGroup]


def run_page(facts: RunFacts, metrics: text.Metrics) -> str:
    """Return the HTML report of a run."""
    score = facts.score
    bands = facts.card.bands
    rows = class_rows(facts.classes, facts.summaries, score)
    script_data = {
        "classes": [item.model_dump() for item in facts.classes],
        "verdicts": [item.model_dump() for item in VERDICTS.classes],
        "map": facts.map,
        "spectra": facts.spectra,
        "firstSpectra": most_confused(rows),
        "chosenBands": band_positions(bands).tolist() if bands.selection else [],
        "bandGroups": [group._asdict() | {"name": group.name} for group in facts.band_groups],
    }
    return _page(
        "run",
        **facts._asdict(),
        metrics=metrics,
        family=FAMILIES[facts.card.family],
        script_data=script_data,
        class_rows=rows,
        leading_bands=leading_bands(facts.band_groups),
        near_chance_advice=NEAR_CHANCE_ADVICE,
        folds_note=text.folds_note(metrics),
        coverage_note=text.coverage_note(metrics),
        objects_note=text.objects_note(metrics),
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
        scene.classes,
        result=result,
        roles=LEGEND.classes,
        verdicts=VERDICTS.classes,
        audit=audit_split(scene.labels.ids, scene.split, radius) if has_training else None,
        overview=panels(scene.setting()),
        pictures={name: panels(scene.result(values)) for name, values in maps.items()},
        reliability=curves and charts.reliability(curves),
    )


def _page(name: str, classes: Sequence[ClassInfo], **values: object) -> str:
    """Render the template of this name. Every value is HTML-escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(templates.__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(most_confused_pair=most_confused_pair)
    environment.filters.update(
        image=lambda figure: data_url(charts.render(figure), "png"),
        percent=lambda value: "–" if value is None else f"{100 * value:.1f}",
        count=lambda value: f"{value:,}",
    )
    return environment.get_template(f"{name}.html.j2").render(
        classes=classes,
        class_of={item.id: item for item in classes},
        source_of=_source_of,
        version=__version__,
        **values,
    )


def _source_of(name: str) -> Markup:
    """Return a style sheet or script from the templates folder, for inlining."""
    return Markup(files(templates).joinpath(name).read_text(encoding="utf-8"))
