"""Decoding of a text file's bytes."""

import io

import charset_normalizer

from gpoutlier.models.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(content: bytes) -> str:
    """Return `content` as text with LF line endings, without the NULs that loggers pad with."""
    # Tables have too little prose for language statistics. With a minimal sample, the choice
    # depends only on which encoding decodes the file, and not on what a comment declares.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError("this is not a text file. Save it as CSV in UTF-8, or as .xlsx.")
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(str(match), final=True)
    return text.replace("\0", "")
