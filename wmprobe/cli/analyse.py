"""``wmprobe analyse``: any declared analysis, as a report runs it."""

from typing import Annotated

import typer

from wmprobe.cli.analysis import Found, Shared, analysis
from wmprobe.errors import NotApplicableError, require_choice


@analysis
def analyse(
    shared: Shared,
    name: Annotated[str, typer.Argument(help="An analysis. A wrong name lists them.")],
    table: Annotated[
        str | None, typer.Option(help="Which of its tables to give. Default: the first.")
    ] = None,
) -> Found:
    """Run one of the report's analyses by name, and give its table."""
    from wmprobe.families import with_states
    from wmprobe.reporting.catalogue import measuring

    require_choice("analysis", name, measuring())
    declared, model = measuring()[name], with_states(shared.load(), seed=shared.seed)
    tables = declared.analyse(model, seed=shared.seed)
    reasons = list(dict.fromkeys(declared.reasons(model, tables).values()))
    tables = {key: found for key, found in tables.items() if not key.endswith("_skipped")}
    if not tables:
        raise NotApplicableError(" ".join(reasons))
    chosen = table or next(iter(tables))
    require_choice("table", chosen, tables)
    others = [key for key in tables if key != chosen]
    notes = [f"Its other tables, for --table: {', '.join(others)}."] if others else []
    return Found(tables[chosen], notes=[*reasons, *notes])
