"""Finished cells of the ``qa`` studies that are worth computing again."""

from wmprobe.graphqa.ask import may_fit_now
from wmprobe.graphqa.ask_journal import read_replies
from wmprobe.graphqa.ask_run import JOURNAL
from wmprobe.graphqa.backends import Model, open_backend
from wmprobe.graphqa.backends.base import ANSWERED
from wmprobe.graphqa.grading import grade
from wmprobe.studies.cell import Cell, CellResult
from wmprobe.studies.qa.cells import Prompts, ask


def is_outdated(cell: Cell, result: CellResult) -> bool:
    """Whether a prompt that was too long may fit now, or a cell of format 1 misread a reply.

    Computing it again asks only for what its journal lacks.
    """
    if cell.run is not ask:
        return False
    replies = result.tables["replies"]
    if len(lost := replies.prompt_tokens[replies.status == "too_long"]):
        context = open_backend(Model(**cell.options["model"])).context
        if any(may_fit_now(tokens, context) for tokens in lost.fillna(0)):
            return True
    if "sent" in replies:
        return False
    saved = read_replies(result.folder / JOURNAL)
    asked = Prompts(**cell.config["prompts"]).queries(cell.options["file"], cell.seed)
    queries = {query.id: query for query in asked}
    return any(
        grade(queries[row.id], saved[row.key].text).verdict != row.verdict
        for row in replies[replies.status.isin(ANSWERED)].itertuples()
        if row.key in saved
    )
