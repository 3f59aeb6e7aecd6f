"""Maps scene files: one, or a batch that is joined into a mosaic and resumed."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from elnas.errors import ElnasError, Option
from elnas.pipeline.batch.jobs import Mapped, SceneJob, map_share
from elnas.pipeline.batch.listing import distinct_names, list_scenes, map_paths
from elnas.pipeline.batch.options import InferOptions
from elnas.pipeline.output.claims import claim_outputs, files_of, read_summary
from elnas.pipeline.workers import WorkerOptions, WorkerPool
from elnas.progress import log
from elnas.records import Frozen
from elnas.scene.opening import locate


def infer(
    scenes: Sequence[Path | str],
    engine: Path | str,
    output: Path | str | None = None,
    *,
    overwrite: bool = False,
    **settings: Frozen | Path | str | None,
) -> list[Mapped]:
    """Map each scene, continue after one that fails, and return the outcomes in the scenes' order.

    Several scenes are a batch. Its tiles see their neighbours, and running it again maps only what
    is missing or out of date. Its mosaic and its zones are written once every scene has a map.

    Args:
        scenes: The cubes' files, folders of them, or CSV lists with a column `scene`.
        engine: A `.trt`, `.onnx` or `.pt` model.
        output: One map, or a folder. By default the maps go into the working folder.
        overwrite: Whether to replace existing outputs, also those that are up to date.
        **settings: Any fields of `InferOptions`, such as `mosaic="all.tif"` or
            `read=ReadOptions(scale=1e-4)`.
    """
    options = InferOptions.model_validate({k: v for k, v in settings.items() if v is not None})
    sources = [Path(scene) for scene in scenes]
    engine = Path(engine)
    output = Path(output or "")
    if options.workers.cluster:
        sources = [source.absolute() for source in sources]
        engine = engine.absolute()
        output = output.absolute()
        options = options.absolute()
    found = list_scenes(sources, options.read)
    is_batch = list(found) != sources[:1] or options.mosaic is not None
    maps = map_paths(list(found), output, options.outputs.format, is_batch)
    objects = options.object_files.jobs(maps, distinct_names(list(found)), options.joining)
    jobs = list(map(SceneJob, found, found.values(), maps, objects))
    inputs = files_of(engine, *(source for source in sources if source not in found))
    for drawn in (options.masking.mask, options.object_files.zones):
        inputs += files_of(locate(drawn)[0]) if isinstance(drawn, Path) else []
    for scene, read in found.items():
        inputs += files_of(scene, *read.references)
    if is_batch:
        return _infer_batch(jobs, engine, options, inputs, overwrite)
    (job,) = jobs
    files = options.outputs.files(job.path) + ([job.objects.path] if job.objects else [])
    with claim_outputs(files, inputs, overwrite):
        return _map_jobs(jobs, engine, options, inputs)


def _infer_batch(
    jobs: list[SceneJob],
    engine: Path,
    options: InferOptions,
    inputs: list[Path],
    overwrite: bool,
) -> list[Mapped]:
    from elnas.pipeline.batch.joining import join_maps  # one scene needs none of these imports
    from elnas.pipeline.batch.planning import plan_batch
    from elnas.pipeline.batch.receipts import claim_products

    plan = plan_batch(jobs, engine, options)
    with claim_products(plan.products, inputs, overwrite) as is_due:
        due = [job for job in plan.jobs if is_due(job.product)]
        if len(due) < len(jobs):
            log.info(f"{len(jobs) - len(due):,} of {len(jobs):,} maps are up to date.")
        done = {item.scene: item for item in _map_jobs(due, engine, plan.options, inputs)}
        results = [
            done.get(job.scene) or Mapped(job.scene, job.path, None, read_summary(job.path), None)
            for job in jobs
        ]
        summaries = {item.scene: item.summary for item in results if item.summary}
        if len(summaries) < len(results):
            if plan.joins:
                log.warning("The maps are not joined until every scene has one.")
            return results
        if options.masking.mask is not None and not any(s.valid for s in summaries.values()):
            raise ElnasError(
                Option("mask"), " leaves no pixel of any scene. Check its place and CRS."
            )
        if plan.joins and (joins := plan.joins.only(is_due)):
            task = partial(join_maps, engine, plan.options, inputs, plan.jobs, summaries, joins)
            with WorkerPool(WorkerOptions(workers=1, cluster=options.workers.cluster)) as pool:
                pool.start([task])
                pool.results()
    return results


def _map_jobs(
    jobs: list[SceneJob], engine: Path, options: InferOptions, inputs: list[Path]
) -> list[Mapped]:
    """Give each worker a run of the jobs, so that it can keep a tile open for the next."""
    if not jobs:
        return []
    workers = options.workers.model_copy(update={"workers": options.workers.workers or 1})
    with WorkerPool(workers, eager=True) as pool:
        shares = np.array_split(range(len(jobs)), min(pool.size, len(jobs)))
        pool.start(
            partial(map_share, engine, options, inputs, jobs[share[0] : share[-1] + 1])
            for share in shares
        )
        return [item for share in pool.results() for item in share]
