"""Turn the bytes of a text file into text."""

_UNICODE = [
    f"utf-{name}" for name in ("8", "8-sig", "16", "16-le", "16-be", "32", "32-le", "32-be")
]
#: Stands for a byte that is not valid in the file's encoding.
UNREADABLE = "\N{REPLACEMENT CHARACTER}"


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines end in `\\n`.

    Code pages are not among the candidates, since any bytes are valid in one: a single stray byte
    would garble the whole of a UTF-8 file. Such a byte becomes `UNREADABLE`, and harms no other.
    """
    import chardet

    found = chardet.detect(data, include_encodings=_UNICODE, no_match_encoding="utf-8")
    text = data.decode(found["encoding"] or "utf-8", "replace")  # Noise has no encoding.
    # DOS tools end a file with Ctrl-Z.
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
