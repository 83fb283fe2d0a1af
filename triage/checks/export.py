"""One archive for an outside auditor."""

from pathlib import Path

from pydantic import BaseModel

from triage.audit import layout
from triage.audit.archive import pack
from triage.audit.folder import refuse_inside_sealed
from triage.audit.sealed import SealedFolder, withheld_notice
from triage.checks.signing import signature_of
from triage.checks.target import open_whole
from triage.data.writer import refuse_overwriting_input, user_output
from triage.errors import InputError


class Export(BaseModel, frozen=True):
    path: Path
    digest: str
    synthetic: bool
    signed: bool
    files: list[str]
    withheld: list[str]


def export(path: Path | str, out: Path | str, *, full: bool = False) -> Export:
    """Pack a folder that verifies. Unless `full`, leave out each file that its manifest marks as sensitive."""
    out = Path(out).expanduser()
    if out.suffix.lower() != ".zip":
        raise InputError(f"{out}: the name must end in .zip.")
    refuse_inside_sealed(out)
    folder = open_whole(path)
    refuse_overwriting_input(out, folder.origin)
    if full and folder.withheld:
        raise InputError(f"{path} is an export that withholds files. Make a full export from the run itself.")
    manifest, withheld = folder.manifest, [] if full else _withheld(folder)
    names = [layout.SEAL, layout.MANIFEST, *sorted(manifest.files.keys() - set(withheld))]
    files: dict[str, Path | bytes] = {name: folder.path / name for name in names}
    if withheld:
        files[layout.WITHHELD] = withheld_notice(folder.digest, manifest)
    signature = signature_of(folder)
    with user_output(out) as temporary:
        pack(temporary, f"{manifest.kind}-{folder.digest[:12]}", files, signature.hex().encode())
    return Export(
        path=out,
        digest=folder.digest,
        synthetic=manifest.synthetic,
        signed=bool(signature),
        files=names,
        withheld=withheld,
    )


def _withheld(folder: SealedFolder) -> list[str]:
    manifest = folder.manifest
    if manifest.kind not in layout.RUN_KINDS:
        raise InputError(f"Any table of a {manifest.kind} may hold field values. To export them all, add --full.")
    for name in manifest.files.keys() - set(manifest.withholdable):
        if layout.is_sensitive(name, manifest.kind):
            raise InputError(
                f"{folder.origin} was sealed so that {name} cannot be withheld, and it may be sensitive. "
                "To export everything, add --full."
            )
    return sorted(manifest.withholdable)
