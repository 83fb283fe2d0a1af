"""Each mention of a term, and whether the words beside it deny it or give it to someone else.

Only listed words may stand between a cue and its term. Police narratives often lack full stops, so a window of any
words would deny the term in NO INJURIES DRIVER HAS DEMENTIA.
"""

import polars as pl

from triage.cohort.funnel import CONTEXT, NEGATED, OTHER_PERSON, TERM
from triage.data.terms import CLOSE, OPEN, TermList

CONTEXT_CHARACTERS = 80
_MENTION = "xmention"  # Stands for an earlier term, as in "no dementia or Alzheimer's".


def _any(words: str) -> str:
    return f"(?:{'|'.join(word.replace('_', ' ') for word in words.split())})"


_LINK = (
    "a an any the of with from to be been being have having suffer suffers suffering diagnosed diagnosis dx history hx "
    "h/o known prior previous past current currently medical sign signs symptom symptoms evidence indication "
    f"indications form early onset mild severe advanced stage vascular apparent obvious possible s disease {_MENTION}"
)
_DENIAL = _any(
    "no not never without w/o deny denies denied denying neither nor negative_for ruled_out dont doesnt didnt"
)
_SHOWING = _any(f"{_LINK} or nor appear seem show showing display exhibit report reported mention record observe see")
_DENIED_BEFORE = rf"(?: {_DENIAL}|n t)(?: {_SHOWING}|(?: [\w]+ ,){{0,3}}(?: \w+){{1,2}}(?: ,)? n?or)* $"
_DENIED_AFTER = (
    r"^(?: s)?(?: disease)?(?: (?:was|is|were|has|had|been|:|\?))* "
    r"(?:ruled out|not (?:been )?(?:suspected|diagnosed|present|indicated)|denied by "
    r"|(?:denied|no|none|negative) (?:[.,;]|$))"
)
_KIN = (
    "wife husband spouse mother father mom dad son daughter sister brother grandmother grandfather aunt uncle parent "
    "relative friend neighbor neighbour caregiver caretaker"
)
_HAS = _any(f"{_LINK} , who that whom also has had is was suffered lives living due her his")
_OTHER_BEFORE = rf" {_any(f'{_KIN} passenger witness bystander client')}(?: in law| \d)?(?: {_HAS})* $"
# In "the daughter said her father has dementia", the father is the driver. A source is no sufferer.
_REPORTED = (
    rf" {_any(_KIN)}(?: \S+){{0,4}} {_any('said says stated states advised reported explained told')}(?: \S+){{0,2}} "
    rf"(?:his|her|their) {_any(_KIN)}(?: {_HAS})* $"
    rf"| (?:per|according to)(?: \S+){{0,3}} {_any(f'{_KIN} passenger witness bystander')}(?: {_HAS})* $"
)


def mentions(narratives: pl.Series, terms: TermList) -> pl.DataFrame:
    """One row for each mention: its `record`, `term`, `context`, `negated` and `other_person`."""
    piece = pl.col("piece")

    def neighbour(distance: int) -> pl.Expr:
        return pl.when(pl.col("record").shift(distance) == pl.col("record")).then(piece.shift(distance)).fill_null("")

    # Each piece but a record's first is a match, CLOSE, and the text up to the next match.
    earlier = [neighbour(n).str.tail(2 * CONTEXT_CHARACTERS) for n in (3, 2, 1)]
    found = (
        narratives.to_frame("text")
        .select(piece=terms.bracket(pl.col("text")).str.split(OPEN))
        .with_row_index("record")
        .explode("piece", empty_as_null=False)
        .select(
            "record",
            match=piece.str.extract(f"^([^{CLOSE}]*){CLOSE}"),
            before=pl.concat_str(earlier, separator=OPEN),
            after=(piece.str.extract(f"(?s){CLOSE}(.*)") + neighbour(-1)).str.head(CONTEXT_CHARACTERS),
        )
        .drop_nulls("match")
    )
    before = _spaced(pl.col("before").str.replace_all(f"{OPEN}[^{OPEN}{CLOSE}]*{CLOSE}", f" {_MENTION} "))
    context = pl.concat_str(pl.col("before").str.tail(CONTEXT_CHARACTERS), "match", "after")
    entries = {match: terms.entry_of(match) for match in found["match"].unique()}
    cue = pl.col("cue")
    return found.with_columns(cue=before).select(
        "record",
        term=pl.col("match").replace(entries),
        context=context.str.replace_all(f"[{OPEN}{CLOSE}]", "").str.replace_all(r"\s+", " ").str.strip_chars(),
        negated=cue.str.contains(_DENIED_BEFORE) | _spaced(pl.col("after")).str.contains(_DENIED_AFTER),
        other_person=cue.str.contains(_OTHER_BEFORE) & ~cue.str.contains(_REPORTED),
    )


def describe(found: pl.DataFrame) -> pl.DataFrame:
    """One row for each record. One plain mention clears both marks, and is the context shown."""
    plainest = found.sort("record", "negated", "other_person", maintain_order=True)
    return (
        plainest.group_by("record", maintain_order=True)
        .agg(
            pl.col("term").unique(maintain_order=True).str.join("; ").alias(TERM),
            pl.col("context").first().alias(CONTEXT),
            pl.col("negated").first().alias(NEGATED),
            (pl.col("other_person") & ~pl.col("negated")).first().alias(OTHER_PERSON),
        )
        .drop("record")
    )


def _spaced(text: pl.Expr) -> pl.Expr:
    """Lower-case words and stops, with one space on either side of each."""
    stops = text.str.to_lowercase().str.replace_all(r"[.,;:?!]", " $0 ")
    return pl.concat_str(pl.lit(" "), stops, pl.lit(" ")).str.replace_all(r"[^\w.,;:?!/]+", " ")
