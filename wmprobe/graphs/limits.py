"""The largest inputs that the readers accept."""

from wmprobe.errors import UserError

FILE_BYTES = 1 << 30
UNPACKED_BYTES = 1 << 30
JSON_BYTES = 1 << 28
WORKBOOK_BYTES = 1 << 28
SHEET_CELLS = 20_000_000
LINE_CHARACTERS = 1 << 22
ARCHIVE_DEPTH = 3
NODES = 20_000_000
# networkx spends hundreds of bytes on each node and edge, where arrays spend a few.
WHOLE_NODES = 5_000_000
WHOLE_EDGES = 20_000_000


def check_nodes(count: int, where: str) -> None:
    """Refuse a graph that has, or declares, too many nodes."""
    if count > NODES:
        raise UserError(f"{where}: more nodes than the limit of {NODES:,}. Give a part of it.")
