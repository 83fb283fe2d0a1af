"""The one term matcher, for leakage control, cohorts and studies.

A list holds one entry a line:

    medical examiner    a phrase: whole words in any case, with any spaces or punctuation between them
    injur*              a word that ends in * matches every word that starts that way
    -dead end           an exclusion: a match inside this phrase does not count
    # a remark          a comment; after an entry, put a space on both sides of the #

Text is read from left to right, and the entry with the most words wins at each place. Entries are never regular
expressions, and matching takes time linear in the text.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby
from pathlib import Path

import polars as pl

from triage.config.shipped import shipped
from triage.errors import InputError, suggestion

MAX_WORDS = 12
MAX_CHARACTERS = 120
MAX_LIST_WORDS = 3_000  # A * counts as a word. The engine refuses a pattern that compiles to over 10 MB.
MAX_LIST_CHARACTERS = 24_000
MAX_LIST_BYTES = 1_000_000

# Spaces, punctuation and symbols. Unicode's own \W compiles to a hundred times the size, at every gap in every phrase.
_GAP = (
    r"\x00-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\xa9\xab-\xb4\xb6-\xb9\xbb-\xbf\xd7\xf7"
    r"\u2000-\u2bff\u3000-\u3004\ue000-\uf8ff\ufeff\ufffd\U0001f000-\U0001faff"
)
_WORD = re.compile(rf"[^{_GAP}]+\*?")
_COMMENT = re.compile(r"^\s*#.*|\s#(\s.*)?$")
_WIDE_LETTER = r"[\w&&[^\x00-\x7f]]"
OPEN, CLOSE = "\ufdd0", "\ufdd1"  # Unicode reserves these for use inside a program.


@dataclass(frozen=True)
class TermList:
    """Terms and exclusions in their plain form: lower-case words with one space between them."""

    terms: tuple[str, ...] = ()
    exclusions: tuple[str, ...] = ()

    @classmethod
    def parse(cls, lines: str | Iterable[str], source: str = "the term list") -> "TermList":
        """Read entries, one a line. `source` names the list in error messages."""
        terms: dict[str, None] = {}
        exclusions: dict[str, None] = {}
        for number, line in enumerate(lines.splitlines() if isinstance(lines, str) else lines, start=1):
            if not (entry := _COMMENT.sub("", unicodedata.normalize("NFC", line)).strip()):
                continue
            if reason := refusal(entry):
                raise InputError(f"{source}, line {number}: {reason}")
            (exclusions if entry.startswith("-") else terms)[" ".join(_WORD.findall(entry.lower()))] = None
        whole = " ".join([*terms, *exclusions])
        if len(whole.split()) + whole.count("*") > MAX_LIST_WORDS or len(whole) > MAX_LIST_CHARACTERS:
            raise InputError(
                f"{source}: a list may hold {MAX_LIST_WORDS:,} words and {MAX_LIST_CHARACTERS:,} characters. "
                "Shorten it; one prefix, such as injur*, stands for many words."
            )
        return cls(tuple(terms), tuple(exclusions))

    @classmethod
    def load(cls, name: str | Path) -> "TermList":
        """Read a shipped list by its name, or a UTF-8 file by its path."""
        known = {path.stem: path for path in sorted(shipped("leakage_terms").glob("*.txt"))}
        try:
            with known.get(str(name), Path(name)).open("rb") as file:
                if len(content := file.read(MAX_LIST_BYTES + 1)) > MAX_LIST_BYTES:
                    raise InputError(f"{name} is over {MAX_LIST_BYTES:,} bytes. Is it a list, with one term a line?")
            text = content.decode("utf-8-sig")
        except OSError as error:
            raise InputError(
                f"{name}: not a shipped term list, nor a file to read ({error.strerror}). "
                + suggestion(str(name), known)
            ) from error
        except UnicodeDecodeError as error:
            raise InputError(f"{name}: this term list is not UTF-8 text. Save it as UTF-8.") from error
        if not (found := cls.parse(text, str(name))).terms:
            raise InputError(f"{name}: this list holds no terms. Write one term a line.")
        return found

    @property
    def lines(self) -> list[str]:
        """The entries, as `parse` reads them."""
        return [*self.terms, *(f"-{phrase}" for phrase in self.exclusions)]

    @cached_property
    def stems(self) -> list[str]:
        """Lower-case ASCII words. An ASCII text that holds a term holds one of them, in some case."""
        longest = (max(term.casefold().replace("*", "").split(), key=len) for term in self.terms)
        stems = set(filter(str.isascii, longest))
        # A stem that holds another adds nothing, and up to 64 are sought with vector instructions.
        return [stem for stem in sorted(stems) if not any(other in stem and other != stem for other in stems)]

    def contains(self, text: pl.Expr) -> pl.Expr:
        """Whether each text holds a term; false for null."""
        if self.exclusions:
            return (self.find_all(text).list.len() > 0).fill_null(False)
        return self._search(text, lambda part, pattern: part.str.contains(pattern)).fill_null(False)

    def positions(self, texts: pl.Series) -> pl.Series:
        """Where `contains` is true. Most texts are ruled out first, by a search for plain words at twice the speed."""
        table = texts.to_frame("text")
        maybe = table.select(self._sieve).to_series().arg_true()
        return maybe.filter(table[maybe].select(self._contains).to_series()) if len(maybe) else maybe

    def entry_of(self, match: str) -> str:
        """The term behind a match: of several that fit, the most specific."""
        words = " ".join(_WORD.findall(unicodedata.normalize("NFC", match).replace("*", " "))).casefold()
        if words in self.terms:
            return words
        fitting = [t for t in self.terms if t.count(" ") == words.count(" ") and fnmatchcase(words, t.casefold())]
        return max(fitting, key=lambda term: (-term.count("*"), len(term)), default=match.lower())

    def find_all(self, text: pl.Expr) -> pl.Expr:
        """Each text's matches, in order and as written there."""
        found = self._search(text, lambda part, pattern: part.str.extract_all(pattern))
        if not self.exclusions:
            return found
        return found.list.filter(~pl.element().str.contains(f"^{self._excluded}$"))

    def replace(self, text: pl.Expr, replacement: str) -> pl.Expr:
        """Each text with its matches replaced by literal text."""
        literal = replacement.replace("$", "$$")
        if not self.exclusions:
            return self._search(text, lambda part, pattern: part.str.replace_all(pattern, literal))
        return self.bracket(text).str.replace_all(f"{OPEN}[^{CLOSE}]*{CLOSE}", literal)

    def bracket(self, text: pl.Expr) -> pl.Expr:
        """Each text with its matches between OPEN and CLOSE."""
        # The engine cannot look around, so bracket every match and then release the exclusions.
        clean = text.str.replace_all(f"[{OPEN}{CLOSE}]", "\ufffd")
        marked = self._search(clean, lambda part, pattern: part.str.replace_all(pattern, f"{OPEN}${{0}}{CLOSE}"))
        return marked.str.replace_all(f"{OPEN}({self._excluded}){CLOSE}", "${1}")

    def _search(self, text: pl.Expr, search: Callable[[pl.Expr, str], pl.Expr]) -> pl.Expr:
        """Use ASCII word boundaries wherever they mean the same as Unicode's.

        With Unicode boundaries, one curly quote sends a whole text to the engine's slow path.
        """
        beyond_ascii = pl.when(text.str.len_bytes() > text.str.len_chars()).then(text)
        wide = beyond_ascii.str.contains(_WIDE_LETTER).fill_null(False)
        return pl.coalesce(
            search(pl.when(~wide).then(text), rf"(?-u:\b){self._pattern}(?-u:\b)"),
            search(pl.when(wide).then(text), rf"\b{self._pattern}\b"),
        )

    @cached_property
    def _pattern(self) -> str:
        return _longest_first(self.terms + self.exclusions)

    @cached_property
    def _sieve(self) -> pl.Expr:
        if not "".join(self.terms).isascii():
            return pl.col("text").str.contains(_longest_first(self.terms))
        # The long s is the one letter that matches an ASCII letter in any case, yet does not lower to it.
        text = pl.col("text").str
        return text.to_lowercase().str.contains("|".join(self.stems)) | text.contains("ſ", literal=True)

    @cached_property
    def _contains(self) -> pl.Expr:
        return self.contains(pl.col("text"))

    @cached_property
    def _excluded(self) -> str:
        return _longest_first(self.exclusions)


def refusal(entry: str) -> str | None:
    """Why this cannot be an entry of a list, or None if it can."""
    if len(entry) > MAX_CHARACTERS or len(words := _WORD.findall(entry)) > MAX_WORDS:
        return f"an entry may hold {MAX_WORDS} words and {MAX_CHARACTERS} characters. Write one short term a line."
    if not words:
        return f'"{entry}" holds no letter or digit. Remove it, or start the line with # to make it a comment.'
    if re.search(rf"(^|[{_GAP}])\*|\*[^{_GAP}]", entry):
        return f'"{entry}" has a * that does not end a word. Terms are plain text; write a prefix as injur*.'
    return None


def _longest_first(entries: Sequence[str]) -> str:
    """A pattern that tries longer phrases first. Phrases with as many words end at the same place."""
    ordered = sorted(set(entries), key=lambda entry: (-entry.count(" "), entry))
    choices = [_factored(list(same)) for _, same in groupby(ordered, key=lambda entry: entry.count(" "))]
    return f"(?i:{'|'.join(choices)})" if choices else r"[^\s\S]"


def _factored(entries: Sequence[str], depth: int = 6) -> str:
    """Sorted entries with their common beginnings written once, so a long list costs little more than a short one."""
    if len(entries) == 1 or depth == 0:
        return f"(?:{'|'.join(map(_spelt, entries))})"
    branches = groupby(entries, key=lambda entry: entry[:1])
    choices = (_spelt(first) + _factored([entry[1:] for entry in same], depth - 1) for first, same in branches)
    return f"(?:{'|'.join(choices)})"


def _spelt(entry: str) -> str:
    return "".join({" ": f"[{_GAP}]+", "*": f"[^{_GAP}]*"}.get(letter) or _either_form(letter) for letter in entry)


def _either_form(letter: str) -> str:
    """Some programs store an accented Latin letter as the plain letter and then the accent."""
    apart = unicodedata.normalize("NFD", letter)
    return f"(?:{letter}|{apart})" if apart != letter and apart[0].isascii() else re.escape(letter)
