"""What ten times the queries, nodes, prompts or steps cost in CPU time and memory.

Each case gets a process, which runs the smaller size and then the larger.
"""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from functools import partial
from typing import Annotated, Any

import pandas as pd
import psutil
import torch
import typer

from wmprobe import Subject, read_graph, reconstruct, train, wrap
from wmprobe.cli.output import Json, emit

Work = Callable[[int], Any]
"""Takes a size."""


def answering(subject: Subject) -> Work:
    """Prompts, decoding and verdicts."""
    asked = subject.queries("test")
    return lambda count: subject.answer(asked.sample(count, replace=True, random_state=0))


def trained_here() -> Work:
    return answering(train("random:nodes=500,count=1", mode="in-context", steps=0, progress=False))


def training(mode: str) -> Work:
    """Drawing and splitting a sparse graph, 20 training steps, and reconstruction."""
    options: dict[str, Any] = {
        "mode": mode,
        "steps": 20,
        "config": {"evaluations": 1},
        "progress": False,
    }
    return lambda nodes: reconstruct(train(read_graph(f"random:nodes={nodes}"), **options))


def imported(**keys: Any) -> Subject:
    """A small Llama with random weights, which runs through TransformerLens's hook points."""
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    words = ["<pad>", "<s>", ".", *map(str, range(100))]
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_attention_heads": 4}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(words), num_hidden_layers=2, **sizes))
    vocabulary = {word: token for token, word in enumerate(words)}
    return wrap(model, graph="random:nodes=100", vocabulary=vocabulary, check=False, **keys)


def imported_queries() -> Work:
    return answering(imported(task="exact", template="{source} {target} {length} {answer} ."))


def imported_walk() -> Work:
    subject = imported(task="walk", template="{answer}")
    return lambda steps: reconstruct(subject, walks=16, length=steps)


def pretrained(grows: str) -> Work:
    """GPT-2's next steps on a grid: two walks of 100 steps, of which one number ``grows``."""
    keys: dict[str, Any] = {
        "graph": "grid:4x4",
        "task": "walk",
        "template": " {answer}",
        "names": "renamed",
    }
    subject = wrap("openai-community/gpt2", **keys, check=False)
    sizes: dict[str, Any] = {"walks": 2, "length": 100}
    return lambda size: reconstruct(subject, **{**sizes, grows: size})


CASES: dict[str, tuple[Callable[[], Work], int]] = {
    "queries": (trained_here, 1000),
    "nodes_zero_shot": (partial(training, "zero-shot"), 2000),
    "nodes_in_context": (partial(training, "in-context"), 2000),
    "imported_queries": (imported_queries, 300),
    "imported_walk": (imported_walk, 100),
    "pretrained_prompts": (partial(pretrained, "walks"), 2),
    "pretrained_walk": (partial(pretrained, "length"), 100),
}


def measure(name: str, scale: float) -> list[dict[str, Any]]:
    """Memory is sampled: the system's own peak would be that of loading the model."""
    torch.set_num_threads(1)
    prepare, base = CASES[name]
    work, process, records = prepare(), psutil.Process(), []
    before = peak = process.memory_info().rss
    with ThreadPoolExecutor(1) as thread:
        for size in (max(1, round(base * scale)) * times for times in (1, 10)):
            running = thread.submit(cpu_seconds, work, size)
            while not wait([running], timeout=0.01).done:
                peak = max(peak, process.memory_info().rss)
            found = {"seconds": running.result(), "added_mb": (peak - before) / 1e6}
            records.append({"name": name, "size": size, **found})
    return records


def cpu_seconds(work: Work, size: int) -> float:
    start = time.thread_time()
    work(size)
    return time.thread_time() - start


def main(
    only: Annotated[str, typer.Option(help="Cases to run, with commas between.")] = ",".join(CASES),
    scale: Annotated[float, typer.Option(min=0.01, help="Shrinks or grows every size.")] = 1.0,
    as_json: Json = False,
) -> None:
    """Measure each case at one size and at ten times that, on one thread."""
    names = only.split(",")
    if unknown := [name for name in names if name not in CASES]:
        raise typer.BadParameter(f"no case {unknown[0]!r}. Choose from: {', '.join(CASES)}.")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["wmprobe.training.loop", "wmprobe.paths.reconstruction.measure", "transformer_lens"]
    )
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        cases = pool.map(partial(measure, scale=scale), names)
        emit(pd.DataFrame(record for case in cases for record in case), as_json=as_json)


if __name__ == "__main__":
    typer.run(main)
