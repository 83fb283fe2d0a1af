"""Files written so that they are private, whole, safe to open in a spreadsheet, and never in place of the user's own.

Write a table that the user names with `write_table` or `table_writer`, and any other such file with `user_output`.
"""

import codecs
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import polars as pl

from triage.data.cells import FORMULA_START
from triage.data.digests import file_digest
from triage.data.permissions import make_private, owner_only
from triage.errors import CheckFailed, InputError

_NEGATIVE_NUMBER = r"^-(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"
SEPARATORS = {".csv": ",", ".tsv": "\t"}
EXCEL_ROWS, EXCEL_CHARACTERS, EXCEL_DIGITS = 1_048_575, 32_767, 15
_BLOCK_BYTES = 2**20
# How libraries in Rust (Polars, tokenizers, safetensors) and CatBoost quote the system's error in one of their own.
_QUOTED_OS_ERROR = re.compile(r"([^:(]+) \(os error \d+\)|\(Error \d+: ([^)]+)\)")
_ACCESS_DENIED, _SHARING_VIOLATION, _LOCK_VIOLATION = 5, 32, 33  # Windows error codes.


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    """Write a frame in the format that the path's suffix names."""
    with table_writer(path) as write:
        write(frame)


def check_suffix(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in (".csv", ".tsv", ".parquet", ".xlsx"):
        raise InputError(f"{path.name}: the name must end in .csv, .tsv, .parquet or .xlsx.")
    return suffix


@contextmanager
def table_writer(path: str | Path) -> Iterator[Callable[[pl.DataFrame], None]]:
    """As `write_table`, for frames that come one after another. Only a workbook's wait in memory."""
    suffix = check_suffix(path := Path(path))
    with user_output(path) as temporary, temporary.open("r+b") as file, ExitStack() as closing:
        sheets, parquet, marked = [], None, False

        def write(frame: pl.DataFrame) -> None:
            nonlocal parquet, marked
            if suffix == ".xlsx":
                sheets.append(frame)
                if sum(map(len, sheets)) > EXCEL_ROWS:
                    raise InputError(f"{path.name}: Excel holds only {EXCEL_ROWS:,} records. Write .csv or .parquet.")
            elif suffix == ".parquet":
                from pyarrow.parquet import ParquetWriter

                table = frame.rechunk().to_arrow()
                parquet = parquet or closing.enter_context(ParquetWriter(file, table.schema, compression="zstd"))
                parquet.write_table(table)
            else:
                # In a table of one column, an unquoted null would be a blank line and so no record.
                blank, separator = '""' if frame.width == 1 else "", SEPARATORS[suffix]
                text = _guarded_csv(frame, separator=separator, null_value=blank, include_header=not file.tell())
                if not (marked or text.isascii()):
                    _prepend(file, codecs.BOM_UTF8)
                    marked = True
                file.write(text)

        yield write
        if sheets:
            file.write(workbook(pl.concat(sheets), path.name))


def csv_bytes(frame: pl.DataFrame, **options: Any) -> bytes:
    """A whole CSV file, safe to open in a spreadsheet.

    Excel reads UTF-8 only after a byte-order mark. Plain ASCII gets none, since some programs would trip over it.
    """
    text = _guarded_csv(frame, **options)
    return text if text.isascii() else codecs.BOM_UTF8 + text


def _guarded_csv(frame: pl.DataFrame, **options: Any) -> bytes:
    spreadsheet_safe(frame).write_csv(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def _prepend(file: IO[bytes], prefix: bytes) -> None:
    """Move what is written so far along, last block first, and carry on at the end."""
    end = file.tell()
    for start in reversed(range(0, end, _BLOCK_BYTES)):
        file.seek(start)
        block = file.read(min(_BLOCK_BYTES, end - start))
        file.seek(start + len(prefix))
        file.write(block)
    file.seek(0)
    file.write(prefix)
    file.seek(0, os.SEEK_END)


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula. The reader takes it off again."""

    def guarded(text: pl.Expr) -> pl.Expr:
        risky = text.str.contains(f"^{FORMULA_START}") & ~text.str.contains(_NEGATIVE_NUMBER)
        return pl.when(risky).then("'" + text).otherwise(text)

    names = pl.select(guarded(pl.lit(pl.Series(frame.columns, dtype=pl.String)))).to_series()
    safe = frame.with_columns(
        guarded(pl.nth(position).cast(pl.String)).alias(name)
        for position, (name, kind) in enumerate(frame.schema.items())
        if kind in (pl.String, pl.Categorical, pl.Enum)
    )
    return safe.rename(dict(zip(frame.columns, names, strict=True)))


@contextmanager
def user_output(path: str | Path) -> Iterator[Path]:
    """As `atomic_output`, for a file that the user names. It replaces only what was written this way, unedited."""
    refuse_replacing(path)
    with atomic_output(path) as temporary:
        yield temporary
        refuse_replacing(path)  # Someone may have saved a file there meanwhile.
        # Noted first and only ever added to, so that after a kill the receipt covers whichever file is in place.
        with _receipt(path).open("a", encoding="ascii") as receipt:
            make_private(_receipt(path))
            receipt.write(f"{file_digest(temporary)}\n")


def refuse_replacing(path: str | Path, ours: Iterable[str] | None = None) -> None:
    """Refuse a file that is open elsewhere, or whose SHA-256 is not among `ours`: by default, those in its receipt."""
    target = Path(path).expanduser().resolve()
    if not target.is_file():
        return
    with writing(path):
        if os.name == "nt":
            target.rename(target)  # Fails if Excel has it open, which is better known before the work than after.
        digest = file_digest(target)
        if ours is None:
            ours = _receipt(path).read_text("ascii", "replace").split() if _receipt(path).is_file() else ()
        if target.stat().st_size and digest not in ours:
            raise InputError(
                f"{path} already exists, and triage did not write it, or it has been edited since. "
                "Choose another name, or move that file away."
            )


def _receipt(path: str | Path) -> Path:
    """The hidden file beside an output that lists the SHA-256 of each version written there."""
    target = Path(path).expanduser().resolve()
    return target.with_name(f".{target.name[:50]}.written")


@contextmanager
def atomic_output(path: str | Path) -> Iterator[Path]:
    """An owner-only file to write to, which takes `path`'s place only once the block has finished."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device. Give the name of a file to write.")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(prefix=f".{target.name[:50]}.", suffix=".partial", dir=target.parent)
        os.close(descriptor)
        try:
            make_private(temporary := Path(name))
            yield temporary
            fsync(temporary)
            temporary.replace(target)
        finally:
            Path(name).unlink(missing_ok=True)
        fsync(target.parent)


def append_whole(path: Path, content: bytes) -> None:
    """Add to an owner-only file. If the disk fills, none of it is added, so no torn line spoils the next."""
    size = path.stat().st_size if path.exists() else 0
    try:
        with open(path, "ab", opener=owner_only) as file:
            file.write(content)
    except OSError:
        with suppress(OSError):
            os.truncate(path, size)
        raise


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Turn a fault of the disk into a message that names this output."""
    try:
        yield
    except (InputError, CheckFailed):
        raise
    except OSError as error:
        code = getattr(error, "winerror", None)
        if code in (_SHARING_VIOLATION, _LOCK_VIOLATION) or (code == _ACCESS_DENIED and error.filename2):
            advice = "it is open in another program, such as Excel, or is read-only. Close it, and try again."
            raise InputError(f"{path} cannot be written: {advice}") from error
        raise _unwritable(path, error.strerror or str(error)) from error
    except Exception as error:
        if quoted := _QUOTED_OS_ERROR.search(str(error)):
            raise _unwritable(path, quoted[1] or quoted[2]) from error
        raise


def _unwritable(path: str | Path, cause: str) -> InputError:
    return InputError(f"{path} cannot be written: {cause.strip(' .')}. Free space, or give --out a writable place.")


def refuse_overwriting_input(out: str | Path, *inputs: object) -> None:
    """Refuse an output that is one of the input files under any name. Inputs that are not paths are passed over."""
    target = Path(out).expanduser()
    for path in (Path(source).expanduser() for source in inputs if isinstance(source, str | os.PathLike)):
        if path.exists() and target.exists() and path.samefile(target):
            raise InputError(f"{out} is also an input, and writing would destroy it. Choose another name for --out.")


def fsync(path: Path) -> None:
    """Flush a file or a directory to disk. Windows cannot flush a directory."""
    if path.is_dir() and os.name == "nt":
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def workbook(
    columns: Iterable[pl.Series], place: str, title: str = "Sheet1", lay_out: Callable[[Any, Any], None] | None = None
) -> bytes:
    """An Excel file of one sheet, in which text stays text. `lay_out` gets the worksheet and the format of its text."""
    import xlsxwriter

    # Built in memory, because the library's scratch files would put narratives in a shared folder.
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet(title)
        # The text format keeps an id such as 007 whole even when someone retypes it.
        as_text, bold = book.add_format({"num_format": "@"}), book.add_format({"bold": True, "bottom": 1})
        sheet.freeze_panes(1, 0)
        for position, column in enumerate(columns):
            sheet.write_string(0, position, _cell_text(column.name), bold)
            for row, value in enumerate(column.fill_nan(None) if column.dtype.is_float() else column, 1):
                if isinstance(value, bool):
                    sheet.write_boolean(row, position, value)
                elif isinstance(value, int | float) and abs(value) < 10**EXCEL_DIGITS:
                    sheet.write_number(row, position, value)
                elif value not in (None, "") and sheet.write_string(row, position, _cell_text(str(value)), as_text):
                    raise InputError(
                        f'{place}, column "{column.name}": data row {row:,} is longer than the '
                        f"{EXCEL_CHARACTERS:,} characters that Excel holds in a cell. Write .csv or .parquet."
                    )
        if lay_out:
            lay_out(sheet, as_text)
    return content.getvalue()


def _cell_text(text: str) -> str:
    """XlsxWriter would take text between <r> and </r> for XML. A trailing space prevents that."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text
