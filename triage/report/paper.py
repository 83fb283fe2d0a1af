"""A page's tables as CSV, Markdown and LaTeX, and its charts as SVG and PDF."""

import re

import polars as pl

from triage.data.writer import csv_bytes
from triage.report.drawing import draw
from triage.report.page import SYNTHETIC, Chart, Page, Table

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    # Bare brackets or a star after a row's end would be read as its options.
    | {character: "{" + character + "}" for character in "[]*`"}
    | {
        character: f"\\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|", ["backslash", "asciitilde", "asciicircum", "less", "greater", "bar"], strict=True
        )
    }
    | {"≤": r"$\leq$", "≥": r"$\geq$", "→": r"$\rightarrow$", "Δ": r"$\Delta$"}
)
# Marks that start emphasis, code, HTML, an entity, mathematics or a link. An interval's brackets start nothing.
_MARKDOWN = re.compile(r"[\\`*_<>|&~$#!@^{}]|(?<=\])[(\[:]|\[(?=\[)|:(?=//)|(?<=www)\.")


def paper_files(page: Page) -> dict[str, bytes]:
    """tables/NAME.{csv,md,tex} and figures/NAME.{svg,pdf}, and the page's documents."""
    import vl_convert

    files = {name: text.encode() for name, text in page.documents.items()}
    for table in page.blocks(Table):
        for suffix, form in [("csv", csv), ("md", markdown), ("tex", latex)]:
            files[f"tables/{table.name}.{suffix}"] = form(table, page.synthetic).encode()
    for chart in page.blocks(Chart):
        # A figure travels alone, so it carries the synthetic mark itself.
        svg = draw(chart.spec, heading="Synthetic data" if page.synthetic else "")
        files[f"figures/{chart.name}.svg"] = svg.encode()
        files[f"figures/{chart.name}.pdf"] = vl_convert.svg_to_pdf(svg)
    return files


def csv(table: Table, synthetic: bool = False) -> str:
    """The figures unrounded, under the names that the run's own tables give them."""
    keys = dict.fromkeys(column.key + end for column in table.shown for end in ("", "_low", "_high"))
    figures = pl.DataFrame([table.frame[key] for key in keys if key in table.frame])
    return csv_bytes(figures.with_columns(synthetic=synthetic).fill_nan(None)).decode()


def markdown(table: Table, synthetic: bool = False) -> str:
    def text(content: object) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", _one_line(content))

    header, *body = ([text(cell) for cell in row] for row in table.grid)
    rule = ["---:" if numeric else ":---" for numeric in table.numeric]
    rows = "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *body])
    return f"**{text(table.caption)}**\n\n{rows}\n\n{text(_note(table, synthetic))}".rstrip() + "\n"


def latex(table: Table, synthetic: bool = False) -> str:
    """A float that needs booktabs and adjustbox, and shrinks to the line if it is wider."""

    def text(content: object) -> str:
        return re.sub("-(?=-)", "-{}", _one_line(content).translate(_LATEX))

    header, *body = (" & ".join(map(text, row)) + r" \\" for row in table.grid)
    lines = [
        r"% \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{text(f'{table.caption}. {_note(table, synthetic)}')}}}",
        rf"\label{{tab:{table.name}}}",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        *(r"\end{tabular}", r"\end{adjustbox}", r"\end{table}"),
    ]
    return "\n".join(lines) + "\n"


def _note(table: Table, synthetic: bool) -> str:
    return f"{table.note} {SYNTHETIC}".strip() if synthetic else table.note


def _one_line(content: object) -> str:
    return re.sub(r"[\s\x00-\x1f\x7f]+", " ", str(content)).strip()
