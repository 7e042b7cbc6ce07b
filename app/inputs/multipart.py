"""Splits a multipart form into parts that are views of the body, so that a large file is never copied."""

from dataclasses import dataclass, field

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.errors import Refusal

# A list may take a part for each element. Every part costs time, so the longest lists must come as JSON.
MAX_PARTS = 10_000


@dataclass
class Part:
    headers: bytearray = field(default_factory=bytearray)
    pieces: list[memoryview] = field(default_factory=list)

    def _option(self, name: bytes) -> str | None:
        for line in bytes(self.headers).split(b"\n"):
            if line[:19].lower() == b"content-disposition":
                value = parse_options_header(line[19:])[1].get(name)
                return None if value is None else value.decode(errors="replace")
        return None

    @property
    def name(self) -> str:
        return self._option(b"name") or ""

    @property
    def file_name(self) -> str | None:
        return self._option(b"filename")

    @property
    def data(self) -> memoryview:
        return self.pieces[0] if len(self.pieces) == 1 else memoryview(b"".join(self.pieces))


def parts_of(content_type: str, body: bytes) -> list[Part]:
    parts: list[Part] = []
    ended = []

    def begin() -> None:
        if len(parts) == MAX_PARTS:
            raise Refusal(
                "too_large",
                f"The form has more than {MAX_PARTS:,} parts. Send a long list as one field of JSON text.",
            )
        parts.append(Part())

    def add_to_headers(data: bytes, start: int, end: int) -> None:
        parts[-1].headers += data[start:end]

    try:
        parser = MultipartParser(
            parse_options_header(content_type)[1].get(b"boundary", b""),
            {
                "on_part_begin": begin,
                "on_header_field": add_to_headers,
                "on_header_value": add_to_headers,
                "on_header_end": lambda: add_to_headers(b"\n", 0, 1),
                "on_part_data": lambda data, start, end: parts[-1].pieces.append(memoryview(data)[start:end]),
                "on_end": lambda: ended.append(True),
            },
        )
        parser.write(body)
    except FormParserError as error:
        raise Refusal("unreadable_body", f"The body is not a multipart form: {str(error)[:200]}.") from None
    if not ended:
        raise Refusal("unreadable_body", "The multipart form is cut short: its closing boundary is missing.")
    return parts
