"""Opens several scored batches that are to be taken together, and finds their runs and inputs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from triage.errors import InputError
from triage.runs.run import Run
from triage.scoring.batch import Batch, open_batch


def open_batches(paths: Sequence[str | Path]) -> list[Batch]:
    """Batches that can be taken together: on one scale, and each of records of its own."""
    if not paths:
        raise InputError("Name at least one file that `triage score` wrote.")
    batches = [open_batch(path) for path in paths]
    first, by_input = batches[0], dict[tuple[str, ...], Batch]()
    for batch in batches:
        scales = (each.point.policy.scale for each in (first, batch))
        if len({(scale.levels, scale.severe) for scale in scales}) > 1:
            raise InputError(f"{first.path.name} and {batch.path.name} are on different scales. Take them one by one.")
        inputs = tuple(file.sha256 for file in batch.folder.manifest.inputs)
        if (earlier := by_input.setdefault(inputs, batch)) is not batch:
            raise InputError(
                f"{earlier.path.name} and {batch.path.name} grade the same file, whose crashes would count twice. "
                "Leave one out."
            )
    return batches


def run_of(batch: Batch, moved: Sequence[str | Path]) -> Run:
    """The batch's run: one of those that have `moved`, or else where it was."""
    for place in moved:
        with suppress(InputError):
            return batch.run(place)
    return batch.run(None)


def source_of(batch: Batch, moved: Sequence[str | Path]) -> Path | list[Path]:
    """The files that the batch grades: among those that have `moved`, or else where they were."""
    with suppress(InputError):
        return batch.source(moved)
    return batch.source(None)
