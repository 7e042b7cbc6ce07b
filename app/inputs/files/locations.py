"""Adds to each row's fault the line and the column where it lies in the file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from app.errors import Fault, Refusal, listing, quote
from app.inputs.files.table import Table

_OPTIONAL = {"duplicate_id": "id", "repeated_unit": "unit"}


@contextmanager
def placed(
    table: Table, noun: str, columns: Mapping[str, int], outputs: Sequence[int] = ()
) -> Iterator[None]:
    """Locates the faults raised inside. `columns` has each field's column, and `outputs` each class's."""

    def is_of_a_row(fault: Fault) -> bool:
        return len(fault.loc) >= 2 and fault.loc[0] == noun

    def place(fault: Fault, lines: dict[int, int], code: str) -> Fault:
        if not is_of_a_row(fault):
            return fault
        field, column, message = str(fault.loc[2]) if fault.loc[2:] else "", fault.column, fault.message
        if column is None and field in columns:
            column = table.names[columns[field]]
        elif column is None and outputs and fault.output is not None:
            column = table.names[outputs[fault.output]]
        elif column is None and outputs and field == "probabilities":
            message += f". They are in the columns {listing([table.names[i] for i in outputs], quote, 5)}"
        if _OPTIONAL.get(code) == field:
            message += f'. If this column means something else, ignore it with columns={{"{field}": null}}'
        return fault._replace(line=lines.get(int(fault.loc[1])), column=column, message=message)

    try:
        yield
    except Refusal as refusal:
        lines = table.lines({int(fault.loc[1]) for fault in refusal.faults if is_of_a_row(fault)})
        code = refusal.code
        raise refusal.changed(lambda fault: place(fault, lines, code)) from None
