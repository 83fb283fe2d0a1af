"""What every study takes and gives. The module `triage.studies.NAME.study` holds one as `STUDY`:

    class Config(StudyConfig): ...              # `data` may be a subclass of StudyData

    def conduct(config: Config, work: Workspace) -> StudyResult:
        table = work.read(work.source or demo_table(config.seed))
        queue = work.queue_path("hits")         # create the queue there unless it exists
        if unanswered := ...:
            raise Waiting({queue: unanswered})
        return StudyResult(["About 40 crashes ..."], {"total": Figure(40, 31, 52)}, {"years": years}, [section])

    STUDY = Study("Crashes that the form misses", Config, conduct)

configs/studies/NAME.yaml sets `data.demo` and is used when there are no arguments. Other shipped configs are
NAME_SOMETHING.yaml.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
from pydantic import Field

from triage.audit.folder import DEFAULT_HOME, FolderWriter
from triage.audit.manifest import describe_input
from triage.config import ReadOptions, Section, Tracking
from triage.data.reader import Source, read_batches, read_table, source_name
from triage.errors import InputError
from triage.shell import quoted

if TYPE_CHECKING:
    from triage.report import page


class StudyData(Section):
    path: str | None = None
    """The table, relative to the config file. --data overrides it."""
    read: ReadOptions = ReadOptions()
    demo: bool = False
    """With no table given, generate a synthetic one."""
    synthetic: bool = False
    """Mark every output as coming from synthetic records."""


class StudyConfig(Section):
    """In any section, a key called `path` is taken relative to the config file."""

    study: str = ""
    """The study that this config is for. It may be left out."""
    name: str = Field("study", pattern=r"^[\w][\w .-]{0,63}$")
    """Names the folder and its MLflow entry; by default the study's name."""
    seed: int = Field(0, ge=0, lt=2**31 - 100)
    data: StudyData = StudyData()
    tracking: Tracking = Tracking()


class Figure(NamedTuple):
    """A headline number and its 95% interval. None is undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


Figures = Mapping[str, Figure]
Tables = Mapping[str, pl.DataFrame]


@dataclass(frozen=True)
class StudyResult:
    answer: Sequence[str]
    """Paragraphs in plain words. The report opens on them and the command prints them."""
    figures: Figures
    tables: Tables
    sections: Sequence["page.PageSection"]
    warnings: Sequence[str] = ()
    definitions: Sequence[str] = ()
    """What the page's grades and other terms mean. The report gives them after the answer."""


class Waiting(InputError):
    """People must answer these queues first. No folder is left; the same call resumes from their answers."""

    def __init__(self, unanswered: Mapping[Path, int]) -> None:
        self.unanswered = dict(unanswered)
        steps = [
            f"{count:,} records wait for an answer: triage review serve {quoted(at)}"
            for at, count in unanswered.items()
        ]
        after = "When they are answered, and any disagreements are settled, run the same study again."
        super().__init__("\n".join([*steps, after]))


@dataclass(frozen=True)
class Workspace:
    """A study's way to its inputs and queues. `folder` takes any file that is not a table of the outcome."""

    source: Source | None
    """The main table, or None for the demo."""
    config: StudyConfig
    folder: FolderWriter
    out: Path | None

    @property
    def place(self) -> str:
        """What messages call the main table."""
        return "the demo table" if self.source is None else source_name(self.source)

    def read(
        self,
        source: Source,
        options: ReadOptions | None = None,
        *,
        columns: Sequence[str] | None = None,
        optional: Sequence[str] = (),
    ) -> pl.DataFrame:
        """A table as text, by default with the options of `data.read`. Its hash goes in the manifest."""
        table = read_table(source, options or self.config.data.read, columns=columns, optional=optional)
        self.folder.inputs.append(describe_input(source, len(table)))
        return table

    def batches(
        self,
        source: Source,
        options: ReadOptions | None = None,
        *,
        columns: Sequence[str] | None = None,
        optional: Sequence[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """As `read`, a batch at a time. The hash goes in the manifest after the last."""
        rows = 0
        for batch in read_batches(source, options or self.config.data.read, columns=columns, optional=optional):
            rows += len(batch)
            yield batch
        self.folder.inputs.append(describe_input(source, rows))

    def queue_path(self, name: str) -> Path:
        """A place beside the folder that is the same on the next call. Without `out`, the first input names it."""
        if self.out is not None:
            return self.folder.path.with_name(f"{self.folder.path.name}.{name}")
        key = hashlib.sha256(f"{self.folder.inputs[0].sha256} {self.config.seed}".encode()).hexdigest()[:8]
        return DEFAULT_HOME.resolve() / f"{self.config.name.replace(' ', '-')}-{key}.{name}"


@dataclass(frozen=True)
class Study:
    title: str
    config: type[StudyConfig]
    conduct: Callable[[Any, Workspace], StudyResult]
