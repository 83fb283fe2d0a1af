"""`triage review`."""

import logging
import shutil
import socket
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from triage.cli.console import say, say_json
from triage.cli.options import (
    Encoding,
    Host,
    Json,
    PublicUrl,
    Reading,
    ReviewerConfusion,
    parsed_confusion,
    read_options,
    takes_read,
)
from triage.errors import CheckFailed, InputError
from triage.shell import quoted

if TYPE_CHECKING:
    from triage.review import Queue

log = logging.getLogger(__name__)
app = typer.Typer()
review = typer.Typer(help="Have people grade the deferred crashes.", no_args_is_help=True)
app.add_typer(review, name="review")

Batch = Annotated[Path, typer.Argument(metavar="BATCH", help="A scored file, a run folder, a cohort file or a queue.")]
Twice = Annotated[float | None, typer.Option(help="New queue: the share graded twice; usually 0.1 (a cohort, 0).")]
Sample = Annotated[
    int | None,
    typer.Option(help="New queue: how many automatic decisions to mix in; by default, as many as counts need."),
]
Seed = Annotated[int | None, typer.Option(help="New queue: the seed of that sample.")]
MovedRun = Annotated[Path | None, typer.Option("--run", help="The run that scored the batch, if it has moved.")]
MovedData = Annotated[list[str] | None, typer.Option("--data", help="What was scored, if it has moved.")]
Adjudicate = Annotated[bool, typer.Option("--adjudicate", help="Settle the records that reviewers disagree on.")]


@review.command()
def serve(
    batch: Batch,
    reviewer: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Gets a link. Repeat for a team.")] = None,
    adjudicator: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Gets the disagreements.")] = None,
    show_suggestion: Annotated[bool, typer.Option("--show-suggestion", help="Show the model's grade first.")] = False,
    new_links: Annotated[bool, typer.Option("--new-links", help="Make every earlier link stop working.")] = False,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="By default the last one; at first 8642, or any free one.")
    ] = None,
    public_url: PublicUrl = None,
    twice: Twice = None,
    sample: Sample = None,
    seed: Seed = None,
    run: MovedRun = None,
    data: MovedData = None,
    as_json: Json = False,
) -> None:
    """Open the queue to reviewers' browsers, until Ctrl-C."""
    from triage.review import server
    from triage.review.access import admit, admitted, note_port, port_of_links
    from triage.review.dispatcher import Dispatcher
    from triage.review.verification import require_whole
    from triage.web import listening

    with _opened(batch, twice=twice, sample=sample, seed=seed, run=run, data=data) as queue:
        require_whole(queue)
        earlier, earlier_port = admitted(queue.path), port_of_links(queue.path, server.USUAL_PORT)
        listener, origins = _listen(host, port, earlier_port, public_url)
        people = admit(queue.path, reviewer or (), adjudicator or (), renew=new_links)
        note_port(queue.path, port := listener.getsockname()[1])
        shut_out = [person.name for person in earlier.values() if person not in people.values()]
        if shut_out:
            log.warning(
                "The links of %s no longer work. Their answers stay. To keep someone, name them with the others.",
                ", ".join(shut_out),
            )
        if earlier_port not in (None, port):
            log.warning("The port was %d and is now %d. Update any proxy, or send the new links.", earlier_port, port)
        dispatcher, progress = Dispatcher(queue, show_suggestion), queue.progress()
        links = {person.name: f"{origins[0]}/?token={token}" for token, person in people.items()}
        if as_json:
            say_json({"queue": str(queue.path), "links": links, "shut_out": shut_out, **asdict(progress)})
        else:
            say(f"{_standing(queue)} Give each person their own link, and keep it private:\n")
            for person in people.values():
                role = " (settles disagreements)" if person.adjudicates else ""
                say(f"  {person.name}{role}\n    {links[person.name]}")
            say("\nEach answer is saved as it is given. Stop with Ctrl-C.")
        sys.stdout.flush()
        listening.serve(server.application(dispatcher, people, origins), listener)


def _listen(
    host: str, port: int | None, earlier_port: int | None, public_url: str | None
) -> tuple[socket.socket, list[str]]:
    """Links hold their port, so a queue moves to another only when asked to."""
    from triage.review.server import USUAL_PORT
    from triage.web.listening import PortTaken, listen

    if port is not None or earlier_port is None:
        return listen(host, port, public_url, USUAL_PORT)
    try:
        return listen(host, earlier_port, public_url, USUAL_PORT)
    except PortTaken:
        raise InputError(
            f"Reviewers' links lead to port {earlier_port}, which is in use, perhaps by this queue's server. "
            "Stop what uses it, and the links work again. Or choose another --port, and send the new links."
        ) from None


@review.command()
def export(
    batch: Batch,
    out: Annotated[Path, typer.Option(help="The .xlsx or .csv file to write.")],
    reviewer: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only records that want this person, kept for them for a week.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only the first so many records.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also the records that are answered or held.")] = False,
    adjudicate: Adjudicate = False,
    twice: Twice = None,
    sample: Sample = None,
    seed: Seed = None,
    run: MovedRun = None,
    data: MovedData = None,
    as_json: Json = False,
) -> None:
    """Write the waiting records to a spreadsheet, to be graded there."""
    from triage.review.access import Person
    from triage.review.dispatcher import Dispatcher
    from triage.review.queue import reviewer_name
    from triage.review.sheets import export_sheet

    person = Person(reviewer_name(reviewer) if reviewer else "", adjudicate)
    with _opened(batch, twice=twice, sample=sample, seed=seed, run=run, data=data) as queue:
        _check_outputs(batch, queue, out)
        dispatcher = Dispatcher(queue)
        items = (
            queue.settled().sort("position")["item"][:limit].to_list()
            if everything
            else dispatcher.available(person, limit)
        )
        export_sheet(queue, items, out, with_answers=adjudicate)
        if reviewer:
            dispatcher.reserve(person, items)
        if as_json:
            say_json({"out": str(out), "records": len(items), "synthetic": queue.definition.synthetic})
        else:
            say(f"Wrote {len(items):,} records to {out}. {_standing(queue)}")
            say(f"{queue.question.text} Put one of these in the grade column: {', '.join(queue.question.values)}.")
            if queue.question.instructions:
                say(queue.question.instructions)


@review.command("import")
@takes_read
def import_sheet(
    batch: Batch,
    file: Annotated[Path, typer.Argument(help="A table with record_id and grade, and perhaps note.")],
    reviewer: Annotated[str, typer.Option(metavar="NAME", help="Who gave these grades.")],
    adjudicate: Adjudicate = False,
    replace: Annotated[bool, typer.Option("--replace", help="Withdraw their earlier answers that differ.")] = False,
    skip_unknown: Annotated[bool, typer.Option("--skip-unknown", help="Pass over ids that are not queued.")] = False,
    twice: Twice = None,
    sample: Sample = None,
    seed: Seed = None,
    run: MovedRun = None,
    data: MovedData = None,
    encoding: Encoding = None,
    reading: Reading = None,
    as_json: Json = False,
) -> None:
    """Record the grades in a spreadsheet. Importing it again changes nothing."""
    from triage.cli.review_summary import say_import
    from triage.review.sheets import read_sheet

    with _opened(batch, twice=twice, sample=sample, seed=seed, run=run, data=data) as queue:
        sheet = read_sheet(queue, file, read_options(encoding, reading))
        if sheet.unknown and not skip_unknown:
            raise InputError(
                f'{file.name}: {len(sheet.unknown):,} graded ids, such as "{sheet.unknown[0][:60]}", are not in '
                f"the queue of {batch.name}. Nothing was imported. Correct them, or add --skip-unknown."
            )
        recorded = queue.record(reviewer, sheet.answers, adjudicate=adjudicate, replace=replace, via="spreadsheet")
        if as_json:
            say_json(asdict(recorded) | {"blank": sheet.blank, "unknown": sheet.unknown, "queue": queue.progress()})
        else:
            say_import(sheet, recorded)
            say(_standing(queue))
    if recorded.refused:
        raise CheckFailed(
            f"{len(recorded.refused):,} grades conflict with earlier ones, which stand. "
            "To change them, import again with --replace."
        )


@review.command()
def results(
    batch: Batch,
    out: Annotated[Path | None, typer.Option(help="The final table: .csv, .xlsx or .parquet.")] = None,
    labels: Annotated[Path | None, typer.Option(help="Write the reviewed records, to train on.")] = None,
    answers: Annotated[Path | None, typer.Option(help="Write each person's answers, notes and times.")] = None,
    corrections: Annotated[
        Path | None, typer.Option(help="For a list from `triage recheck`: write the codes that people changed.")
    ] = None,
    carried: Annotated[
        list[str] | None, typer.Option("--with", metavar="COL", help="Add this column of the input to the final table.")
    ] = None,
    confusion: ReviewerConfusion = None,
    twice: Twice = None,
    sample: Sample = None,
    seed: Seed = None,
    run: MovedRun = None,
    data: MovedData = None,
    as_json: Json = False,
) -> None:
    """Give every record's final grade, and where it came from.

    It also measures the reviewers, and the model and people together.
    """
    from triage.cli.review_summary import say_results
    from triage.data.writer import write_table
    from triage.rechecking.results import is_recheck, recheck_results
    from triage.review.results import summarise, training_labels, with_input_columns

    with _opened(batch, twice=twice, sample=sample, seed=seed, run=run, data=data) as queue:
        _check_outputs(batch, queue, *filter(None, (out, labels, answers, corrections)))
        found = summarise(queue, parsed_confusion(confusion))
        if is_recheck(queue):
            rechecked = recheck_results(queue)
            found.figures["recheck"] = rechecked.figures
            if corrections:
                write_table(rechecked.corrections, corrections)
        elif corrections:
            raise InputError(f"{batch.name} was not written by `triage recheck`. Leave out --corrections.")
        if labels and _is_cohort(batch):
            from triage.cohort import write_confirmed

            write_confirmed(batch, labels)
        elif labels:
            write_table(training_labels(queue), labels)
        if out:
            write_table(with_input_columns(found.table, batch, carried, run, data) if carried else found.table, out)
        if answers:
            write_table(queue.answers(), answers)
    if as_json:
        say_json(found.figures)
    else:
        say_results(found.figures, [path for path in (out, labels, answers, corrections) if path])
        if "in_service" in found.figures and batch.is_file():
            say(f"Adding up these grades does not count crashes. For counts: triage count {quoted(batch)}")


@contextmanager
def _opened(batch: Path, **options: Any) -> Iterator["Queue"]:
    """The queue. One that was made for a command that then fails is taken away again."""
    from triage.review import is_queue, queue_beside
    from triage.review.chain import noted_head
    from triage.review.opening import open_queue

    new = not (is_queue(batch) or is_queue(queue_beside(batch)))
    try:
        if new and _is_cohort(batch):
            from triage.cohort import confirmation_queue

            confirmation_queue(batch, twice=options["twice"] or 0.0).close()
        with closing(open_queue(batch, **options)) as queue:
            yield queue
    except InputError:
        if new and (head := noted_head(queue_beside(batch))) and not head.number:
            shutil.rmtree(queue_beside(batch))
        raise


def _is_cohort(batch: Path) -> bool:
    from triage.audit.folder import open_folder
    from triage.audit.outputs import record_path

    return batch.is_file() and record_path(batch).is_dir() and open_folder(record_path(batch)).manifest.kind == "cohort"


def _check_outputs(batch: Path, queue: "Queue", *outputs: Path) -> None:
    from triage.audit.folder import refuse_inside_sealed
    from triage.audit.outputs import record_path, refuse_overwriting_records
    from triage.data.writer import check_suffix, refuse_overwriting_input, refuse_replacing

    resolved = [out.expanduser().resolve() for out in outputs]
    if len(set(resolved)) < len(resolved):
        raise InputError("Two of the files to write have one name. Give each its own.")
    for out in resolved:
        check_suffix(out)
        refuse_overwriting_input(out, batch, queue.path.with_suffix(""))
        refuse_overwriting_records(out, queue.definition.about.get("inputs", ()))
        if any(map(out.is_relative_to, (queue.path, batch.resolve(), record_path(batch).resolve()))):
            raise InputError(f"{out.name} would lie inside a folder that must not change. Choose another place.")
        refuse_inside_sealed(out)
        if not record_path(out).exists():  # A confirmed cohort is vouched for by its record.
            refuse_replacing(out)


def _standing(queue: "Queue") -> str:
    progress, mark = queue.progress(), " SYNTHETIC" if queue.definition.synthetic else ""
    return (
        f"Of {progress.records:,}{mark} records in the queue, {progress.open:,} are open, "
        f"{progress.second:,} want a second reviewer and {progress.disputed:,} an adjudicator."
    )
