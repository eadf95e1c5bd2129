"""From a description of someone's model to a subject."""

import hashlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from wmprobe.arguments import checked
from wmprobe.errors import UserError
from wmprobe.models.devices import choose_device
from wmprobe.models.importing.description import Description, describe, read_description
from wmprobe.models.importing.imported import Imported
from wmprobe.models.importing.networks import Network
from wmprobe.models.importing.questions import questions_of
from wmprobe.models.importing.sources import expand, open_network
from wmprobe.models.subject import Outputs
from wmprobe.storage import OutputFolder
from wmprobe.tasks.answers import truths
from wmprobe.tasks.config import TaskName
from wmprobe.tasks.definitions import PathTask
from wmprobe.tasks.formats.base import PromptFormat

_PROMPTS_TRIED = 200


@checked
def wrap(
    model: Any,
    *,
    graph: Any = None,
    template: str | PromptFormat | None = None,
    task: TaskName | None = None,
    vocabulary: Any = None,
    edge: str | None = None,
    between: str | None = None,
    step: str = " ",
    no_path: str | None = None,
    names: Literal["kept", "renamed"] | Mapping[Any, Any] | Sequence[str] = "kept",
    bos: bool | None = None,
    moves: Sequence[Any] | None = None,
    outputs: Outputs | None = None,
    start: Any = None,
    trained_on: Any = None,
    test: Any = None,
    untrained: Any = None,
    config: Any = None,
    name: str | None = None,
    run: str | None = None,
    training_step: int | None = None,
    seed: int = 0,
    device: str = "cpu",
    check: bool = True,
    **options: Any,
) -> Imported:
    """Describe a model that wmprobe did not train, so that every analysis takes it.

    Args:
        model: A Hugging Face name, folder or model; a TransformerLens model; a file of nanoGPT,
            minGPT or ``HookedTransformer`` weights; or a function from tokens to logits, which
            gets the analyses of behaviour. A list, or a pattern with ``*``, gives checkpoints of
            one run. An earlier result of ``wrap`` shares its model.
        graph: Whatever ``read_graph`` takes. Leave it out where each line of ``test`` and
            ``trained_on`` lists a graph of its own, or where a model writes moves in a world that
            is not known.
        template: Text with the fields ``{source}``, ``{target}``, ``{length}``, ``{edges}`` and
            ``{answer}``, or a ``PromptFormat`` of your own. What follows ``{answer}`` ends it.
        task: By default, the one that the template's fields suggest.
        vocabulary: A mapping from word to token, its JSON file, nanoGPT's ``meta.pkl``, or a
            Hugging Face tokenizer or its name. By default the model's own tokenizer.
        edge: One edge of ``{edges}``, with the fields ``{u}`` and ``{v}``.
        between: What stands between two edges.
        step: What stands between the nodes of an answer.
        no_path: The answer where there is no path, if the model has one.
        names: ``kept`` writes each node as it prints. A mapping gives other words. ``renamed``
            draws one-token words for each example, and a list says which words those are.
        bos: Whether prompts begin with the beginning-of-text token. By default as the tokenizer
            does by itself, and always for a language model on ``walk`` or ``moves``.
        moves: In the task ``moves`` with no ``{source}``: the words that are moves. By default the
            graph's labels, the words of the lines, or those that the model itself uses.
        outputs: ``sigmoid`` if each logit says by its sign whether its token may come next.
        start: The node at which such sequences begin. By default the one that fits best.
        trained_on: A file or a list of lines in the template, or a list of paths. Held-out queries
            avoid their pairs.
        test: The test queries: the same kinds of lines, a list of pairs, or a table.
        untrained: The model before training. By default the same architecture, newly initialised.
        config: What saved weights do not say, such as ``{"n_head": 4, "act_fn": "gelu_new"}``;
            ``n_ctx`` for a function.
        name: What reports call the model.
        run: A label shared by checkpoints of one training run. By default, files in one folder
            whose names differ only by their step share one.
        training_step: The steps that the model was trained for, if its files do not say.
        seed: Seed of the splits, the contexts and the untrained model.
        device: Where a model that is loaded or copied runs.
        check: Print one prompt, the answer, the accuracy on a few queries, and any warnings.
        **options: The reading flags of ``read_graph``; and for the queries ``min_length``,
            ``max_length``, ``context``, ``max_edges``, ``no_path_share``, ``held_out_share`` and
            ``held_out_queries``.

    Returns:
        A subject, with ``answer``, ``tokens``, ``queries``, ``check`` and ``save``.
    """
    keys = {key: value for key, value in locals().items() if key in Description.model_fields}
    subject = _subject(describe(keys | options), device)
    if check:
        print(subject.check(), file=sys.stderr)
    return subject


@checked
def import_model(
    file: str | PathLike[str],
    *,
    out: str | PathLike[str],
    overwrite: bool = False,
    device: str = "cpu",
) -> Imported:
    """Import the model that a file describes, as ``wmprobe import`` does.

    Args:
        file: A YAML, JSON or TOML file that holds the keys of ``wrap``. Its paths are relative to
            it.
        out: The folder to write, which ``load`` and every ``--ckpt`` take.
        overwrite: Replace an earlier import in that folder.
        device: ``"cpu"``, ``"cuda"``, ``"mps"`` and the like, or ``"auto"`` for the best there is.

    Returns:
        The subject, as from ``wrap``.
    """
    description = read_description(Path(file))
    output = OutputFolder(out, "imported", overwrite=overwrite, inputs=[file, *description.files])
    subject = _subject(description, device)
    subject.save(output.path, overwrite=overwrite)
    subject.folder = output.path
    return subject


def _subject(given: Description, device: str) -> Imported:
    questions, where, settings = questions_of(given), choose_device(device), given.model_settings
    opened = partial(open_network, settings=settings, device=where, prompt=questions.sample_prompt)
    models = expand(given.model)
    networks = [opened(model) for model in models]
    steps = _steps(models, networks, given.training_step)
    last = steps.index(max(steps, key=lambda step: step or 0))
    network, step = networks[last], steps[last]
    earlier = {own or 0: each for own, each in zip(steps, networks, strict=True) if own != step}
    if given.untrained is not None:
        earlier[0] = opened(given.untrained)
    shape = network.runner.shape
    for own, other in earlier.items():
        if vars(other.runner.shape) != vars(shape):
            which = f"The checkpoint of step {own}" if own else "The untrained model"
            raise UserError(f"{which} has {other.runner.shape}, unlike the model's {shape}.")
    format = questions.format(lambda: network.tokenizer)
    questions.check_vocabulary(shape.d_vocab)
    task_data, tables = questions.task_data(network.runner)
    subject = Imported(
        network,
        format,
        task_data,
        name=given.name or _name(models[last], network),
        tables=tables,
        step=step,
        outputs=questions.outputs,
        earlier=earlier,
        run=given.run or _run(models[last], step),
        assumed=[*network.assumed, *questions.assumed],
        doubts=questions.doubts,
    )
    if isinstance(subject.task, PathTask):
        _require_prompts_fit(subject)
    if given.untrained is not None and step != 0:
        _require_untrained(earlier[0], network, questions.sample_prompt())
    return subject


def _steps(models: list[Any], networks: list[Network], given: int | None) -> list[int | None]:
    if len(networks) == 1:
        return [networks[0].step if given is None else given]
    steps = [network.step for network in networks]
    if not steps:
        raise UserError("model is an empty list.")
    for model, step in zip(models, steps, strict=True):
        if step is None or steps.count(step) > 1:
            fault = "does not say its step" if step is None else f"shares the step {step}"
            raise UserError(
                f"{model!s:.200} {fault}. Import each checkpoint by itself, with its training_step "
                "and a common run."
            )
    return steps


@torch.no_grad()
def _require_untrained(control: Network, network: Network, prompt: list[int]) -> None:
    """Every control would rise to the model's own figure."""
    tokens = torch.tensor([prompt])
    if control.step or torch.equal(control.runner(tokens).cpu(), network.runner(tokens).cpu()):
        fault = f"was trained for {control.step:,} steps" if control.step else "is the model itself"
        raise UserError(
            f"untrained names a checkpoint that {fault}. Give that of step 0, or leave untrained "
            "out to have the architecture newly initialised. Other checkpoints of the run go in "
            "a list under model."
        )


def _name(model: Any, network: Network) -> str:
    if isinstance(model, Imported):
        return model.name
    if isinstance(model, str | PathLike):
        return Path(model).stem if Path(model).is_file() else Path(model).resolve().name
    return getattr(model, "__name__", network.family)


def _run(model: Any, step: int | None) -> str | None:
    """The same for files that differ only by their step. It is a hash, to keep paths private."""
    if step is None or not isinstance(model, str | PathLike) or not Path(model).exists():
        return None
    path = Path(model).resolve()
    stem = re.sub(rf"(?<!\d)0*{step}(?!\d)", "", path.name, count=1)
    return hashlib.sha256(os.fsencode(path.parent / stem)).hexdigest()[:12]


def _require_prompts_fit(subject: Imported) -> None:
    """Building a prompt refuses one past the window. Its answer needs room too."""
    queries, shape = subject.queries(), subject.runner.shape
    prompts = subject.prompts(queries.sort_values("length", kind="stable").tail(_PROMPTS_TRIED))
    truth, rng = truths(prompts, subject.graphs), np.random.default_rng(0)
    sizes = []
    for prompt, edges in zip(prompts, truth, strict=True):
        if (walk := subject.paths.walk(prompt.query, edges, rng)) is None:
            continue
        tokens = [*prompt.tokens, *prompt.answer_tokens(walk)]
        sizes.append(len(tokens) - 1)
        if (token := max(tokens)) >= shape.d_vocab:
            raise UserError(
                f"{subject.format.word(token)!r} is token {token:,}, and the model has only "
                f"{shape.d_vocab:,}, so the vocabulary is not this model's."
            )
    if sizes and max(sizes) > shape.n_ctx:
        message = (
            f"A prompt with its answer needs up to {max(sizes)} positions, and the model has "
            f"{shape.n_ctx}. Check the template, or lower max_length or max_edges."
        )
        if min(sizes) > shape.n_ctx:
            raise UserError(message)
        subject.doubts.append(message)
