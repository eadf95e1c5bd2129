"""Cells of the ``qa`` studies that an earlier release stored."""

from wmprobe.graphqa.ask_journal import read_replies
from wmprobe.graphqa.ask_run import JOURNAL
from wmprobe.graphqa.backends.base import ANSWERED
from wmprobe.graphqa.grading import grade
from wmprobe.studies.cell import Cell, CellResult
from wmprobe.studies.qa.cells import Prompts, ask


def misjudged(cell: Cell, result: CellResult) -> bool:
    """Whether a cell without ``sent`` lost a prompt to a server's error, or misread a reply.

    Computing it again asks only for what its journal lacks.
    """
    if cell.run is not ask or "sent" in (replies := result.tables["replies"]):
        return False
    if ((replies.status == "too_long") & replies.prompt_tokens.isna()).any():
        return True
    saved = read_replies(result.folder / JOURNAL)
    asked = Prompts(**cell.config["prompts"]).queries(cell.options["file"], cell.seed)
    queries = {query.id: query for query in asked}
    return any(
        grade(queries[row.id], saved[row.key].text).verdict != row.verdict
        for row in replies[replies.status.isin(ANSWERED)].itertuples()
        if row.key in saved
    )
