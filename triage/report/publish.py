"""A page and its paper output, written outside any sealed folder."""

from pathlib import Path

from triage.audit import layout
from triage.audit.folder import refuse_inside_sealed, replace_file
from triage.data.writer import user_output, writing
from triage.errors import InputError
from triage.report.page import Page
from triage.report.paper import paper_files

INDEX = "contents.txt"
"""Lists what was written, so that writing again replaces all of that and nothing else."""
_HEADING = "Written by crash-triage:"


def publish(page: Page, out: Path) -> list[Path]:
    """Write a folder of page, tables and figures, or the page alone if `out` ends in .html. The page comes first."""
    out = out.expanduser()
    refuse_inside_sealed(out / layout.REPORT)
    if out.suffix.lower() in {".html", ".htm"}:
        with user_output(out) as temporary:
            temporary.write_bytes(page.html().encode())
        return [out]
    if out.is_file():
        raise InputError(f"{out} is a file. Give --out a folder, or a name that ends in .html.")
    files = {layout.REPORT: page.html().encode()} | paper_files(page)
    earlier = _listed(out)
    if others := [name for name in files if name not in earlier and (out / name).exists()]:
        raise InputError(
            f"{out / others[0]} would be overwritten, and triage did not write it. Give --out a new folder."
        )
    # A PDF's bytes vary from one drawing to the next, so its SVG speaks for it.
    if earlier != files.keys() or any((out / n).read_bytes() != files[n] for n in files if not n.endswith(".pdf")):
        # The page goes first and comes last, so a folder that has it is whole.
        for name in [layout.REPORT, *earlier]:
            with writing(out / name):
                (out / name).unlink(missing_ok=True)
        replace_file(out / INDEX, "\n".join([_HEADING, *files, ""]).encode())
        for name, content in reversed(files.items()):
            replace_file(out / name, content)
    return [out / name for name in files]


def _listed(out: Path) -> set[str]:
    if not (out / INDEX).exists():
        return set()
    heading, *names = (out / INDEX).read_text(encoding="utf-8", errors="replace").split("\n")
    if heading != _HEADING:
        raise InputError(f"{out / INDEX} would be overwritten, and triage did not write it. Give --out a new folder.")
    homes = {out.resolve() / name for name in ("", "tables", "figures")}
    return {name for name in names if (out / name).is_file() and (out / name).parent.resolve() in homes}
