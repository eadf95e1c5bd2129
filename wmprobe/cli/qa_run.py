"""``wmprobe qa run``"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, cast

import typer
from typer import Option

from wmprobe.activity import shown_as
from wmprobe.cli.output import Json, Seed, emit, say, stdout_reserved

_SHOWN = [
    *("task", "questions", "accuracy", "ci_low", "ci_high", "majority", "edge_count", "copy"),
    *("unparsed", "cut_off", "too_long", "filtered", "failed"),
]
_SHOWN_OF_LOGITS = [
    *("task", "questions", "auroc", "auroc_low", "auroc_high", "calibrated_accuracy", "accuracy"),
    *("majority", "edge_count", "copy"),
]


def run(
    file: Annotated[Path, typer.Argument(help="Questions: ours, GraphInstruct's or NLGraph's.")],
    model: Annotated[str, Option(help="A Hugging Face name or folder, or the server's model.")],
    out: Annotated[Path, Option(help="Folder for the replies. Give it again to resume.")],
    server: Annotated[str | None, Option(help="Base URL of an OpenAI-compatible server.")] = None,
    score: Annotated[
        str, Option(help="text, or logits: the log-odds of Yes, for yes-or-no tasks.")
    ] = "text",
    task: Annotated[list[str] | None, Option(help="Ask this task only. May be repeated.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Questions a task [default: all].")] = None,
    shots: Annotated[int, Option(min=0, help="Demonstrations before each question.")] = 0,
    demo_graph: Annotated[str, Option(help="Their graph: same, different or any.")] = "different",
    demo_task: Annotated[
        str, Option(help="Their task: same, other, any, a task or group.")
    ] = "same",
    demo_band: Annotated[str | None, Option(help="Their size: same, small, medium, large.")] = None,
    demo_order: Annotated[str, Option(help="random, similar or dissimilar.")] = "random",
    shared: Annotated[bool, Option("--shared", help="One draw of them for all queries.")] = False,
    worked: Annotated[bool, Option("--worked/--bare", help="Show their reasoning.")] = True,
    encoder: Annotated[str | None, Option(help="Model that measures similarity.")] = None,
    runs: Annotated[int, Option(min=1, help="Replies to each question.")] = 5,
    temperature: Annotated[float, Option(help="0 is greedy.")] = 1.0,
    top_p: Annotated[float, Option(help="Mass of the tokens to sample from.")] = 0.9,
    max_tokens: Annotated[int, Option(min=1, help="Longest reply.")] = 8192,
    context: Annotated[int | None, Option(help="The model's window, in tokens.")] = None,
    tokenizer: Annotated[str | None, Option(help="Server: model that counts its tokens.")] = None,
    server_name: Annotated[str | None, Option(help="Server: a name, if its address moves.")] = None,
    key_env: Annotated[str, Option(help="Server: variable with the key.")] = "WMPROBE_API_KEY",
    concurrency: Annotated[int, Option(help="Server: requests at a time.")] = 8,
    retries: Annotated[int, Option(help="Server: retries of a request.")] = 5,
    timeout: Annotated[float, Option(help="Server: seconds for a whole request.")] = 600,
    device: Annotated[str, Option(help="Local: auto, cpu, cuda, cuda:1, mps.")] = "auto",
    dtype: Annotated[str, Option(help="Local: auto, float32, bfloat16 or float16.")] = "auto",
    dry_run: Annotated[bool, Option("--dry-run", help="Count requests and tokens.")] = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Ask a language model, save each reply as it arrives, and score them."""
    with stdout_reserved(), shown_as("qa run"):
        from wmprobe.graphqa.ask_run import JOURNAL, ask_model
        from wmprobe.graphqa.backends import Model, Sampling
        from wmprobe.graphqa.demonstrations import Selection
        from wmprobe.graphqa.mechanism.encoders import DEFAULT_ENCODER

        answers = ask_model(
            file,
            Model(
                name=model,
                server=server,
                server_name=server_name,
                tokenizer=tokenizer,
                context=context,
                dtype=cast(Any, dtype),
                device=device,
                key_env=key_env,
                concurrency=concurrency,
                timeout=timeout,
                retries=retries,
            ),
            out=out,
            selection=Selection(
                count=shots,
                graph=cast(Any, demo_graph),
                task=demo_task,
                band=demo_band,
                order=cast(Any, demo_order),
                shared=shared,
            ),
            sampling=Sampling(
                temperature=temperature, top_p=top_p, max_tokens=max_tokens, runs=runs
            ),
            score=cast(Any, score),
            tasks=task,
            limit=limit,
            worked=worked,
            encoder=encoder or DEFAULT_ENCODER,
            seed=seed,
            dry_run=dry_run,
        )
    shown = _SHOWN_OF_LOGITS if score == "logits" else _SHOWN
    emit(answers.scores, as_json=as_json, columns=None if dry_run else shown)
    for warning in answers.warnings:
        say(f"Warning: {warning}")
    if not dry_run:
        say(f"Replies: {out / JOURNAL}")
        if len(errors := answers.replies.error.dropna()):
            say(f"The last failure: {errors.iloc[-1]}")
            raise typer.Exit(1)


COMMANDS: dict[str, Callable[..., Any]] = {"run": run}
