"""Pretrained models: patching, edge attribution, decoding and prefill."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
import torch
from speed_patching import SAME_LOGITS, batched_sweep
from speed_race import Race, UnavailableError
from torch import Tensor

import wmprobe
from wmprobe.graphqa import Pool, Selection, build_prompt, generate_benchmark
from wmprobe.graphqa.backends import hub
from wmprobe.graphqa.backends.base import Model, Request, Sampling
from wmprobe.graphqa.backends.local import LocalBackend
from wmprobe.models import adapter
from wmprobe.models.importing.sources import open_network

GPT2 = "openai-community/gpt2"
PYTHIA, SMOL = "EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def lookups(tokenizer: Any, pairs: int, edges: int) -> tuple[list, list, list]:
    """Clean and corrupted prompts such as ``q r, a b, k e, a``, and their answers. The edge that
    is asked for, and rewired, is spread evenly over the list."""

    def token(word: str) -> int:
        return tokenizer.encode(word, add_special_tokens=False)[0]

    source, right, rival, *others = (token(f" {letter}") for letter in ascii_lowercase)
    rng, clean, corrupted = np.random.default_rng(0), list[list[int]](), list[list[int]]()
    for pair in range(pairs):
        listed = rng.choice(others, (edges, 2), replace=False).tolist()
        for prompts, target in ((clean, right), (corrupted, rival)):
            listed[int((pair + 0.5) * edges / pairs)] = [source, target]
            words = [word for edge in listed for word in (*edge, token(","))]
            prompts.append([tokenizer.bos_token_id, *words, source])
    return clean, corrupted, [(right, rival)] * pairs


def patching_race(scale: float, *, name: str = GPT2, edges: int = 9) -> Race:
    """The model is opened as ``wrap`` and ``import`` open it, and the peer gets its weights."""
    network = open_network(name, {}, torch.device("cpu"), prompt=list)
    runner, prompts = network.runner, lookups(network.tokenizer, max(2, round(4 * scale)), edges)
    model, (pairs, width) = runner.model, np.shape(prompts[0])
    places = [list(range(start, min(start + 3, width))) for start in range(1, width, 3)]
    spans = {str(edge): [own] * pairs for edge, own in enumerate(places)}
    return Race(
        f"resid_pre at each of {edges} edges and the query, in each layer of {name}: "
        f"{len(spans) * runner.shape.n_layers} cells, {pairs} pairs of {width} tokens",
        ours=lambda: wmprobe.patch_model(runner, *prompts, spans=spans)["logits"].to_numpy(),
        peer=lambda: batched_sweep(model, *prompts, spans, ["resid_pre"]),
        check=SAME_LOGITS,
    )


def bridged_patching_race(scale: float, *, name: str, edges: int = 9) -> Race:
    """No TransformerLens has a ``start_at_layer`` that skips a bridge's layers, so the peer does
    that on Hugging Face's own model."""
    from transformers import AutoModelForCausalLM

    model = wmprobe.load_pretrained(name)
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompts = lookups(model.tokenizer, max(2, round(4 * scale)), edges)
    pairs, width = np.shape(prompts[0])
    clean, corrupted, answers = map(torch.tensor, prompts)
    places = torch.arange(1, width).split(3)
    spans = {str(edge): own for edge, own in enumerate(places)}
    masks = torch.stack([torch.isin(torch.arange(width), own) for own in places])
    return Race(
        f"resid_pre at each of {edges} edges and the query, in each layer of {name}: "
        f"{len(spans) * model.cfg.n_layers} cells, {pairs} pairs of {width} tokens",
        ours=lambda: wmprobe.patch_model(model, *prompts, spans=spans)["logits"].to_numpy(),
        peer=lambda: sweep_from_each_layer(theirs, clean, corrupted, answers, masks),
        # Pythia's attention scores are so large that float32 rounds its logits by this much.
        check=partial(np.testing.assert_allclose, atol=2e-2),
        warming_turns=1,
    )


@torch.no_grad()
def sweep_from_each_layer(
    model: Any, clean: Tensor, corrupted: Tensor, answers: Tensor, masks: Tensor
) -> np.ndarray:
    """As ``batched_sweep``: a layer's cells share a batch, which starts at that layer, and only
    the last position is unembedded."""
    body, layers = model.base_model, model.base_model.layers
    donor, base = (body(x, output_hidden_states=True).hidden_states for x in (clean, corrupted))

    def metric(stream: Tensor) -> Tensor:
        logits = model.get_output_embeddings()(stream[:, -1]).unflatten(0, (-1, len(answers)))
        return -logits.gather(2, answers.expand(len(logits), -1, -1)).diff()[..., 0]

    found = []
    for layer in range(len(layers)):
        start = torch.where(masks[:, None, :, None], donor[layer], base[layer]).flatten(0, 1)
        body.layers = layers[layer:]
        found.append(metric(body(inputs_embeds=start, use_cache=False).last_hidden_state))
    body.layers = layers
    return (torch.cat(found) - metric(base[-1])).mean(dim=1).numpy()


def bridged_decoding_race(scale: float, *, name: str, edges: int = 9, steps: int = 16) -> Race:
    from transformers import AutoModelForCausalLM

    model = wmprobe.load_pretrained(name)
    theirs = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    theirs.generation_config.eos_token_id = None
    prompts = torch.tensor(lookups(model.tokenizer, max(2, round(32 * scale)), edges)[0])
    mask = torch.ones_like(prompts)

    def ours() -> np.ndarray:
        return np.array(
            wmprobe.generate(model, prompts, max_new_tokens=steps, stop=(), attention_mask=mask)
        )

    def peer() -> np.ndarray:
        said = theirs.generate(prompts, attention_mask=mask, max_new_tokens=steps, do_sample=False)
        return said[:, prompts.shape[1] :].numpy()

    def check(said: np.ndarray, expected: np.ndarray) -> None:
        """Rounding may turn a near tie, after which the two texts differ."""
        np.testing.assert_array_less(0.9, (said == expected).all(axis=1).mean())

    work = f"{steps} greedy tokens after each of {len(prompts)} prompts of {mask.shape[1]}, {name}"
    return Race(work, ours, peer, check, warming_turns=1)


def circuit_race(scale: float, *, name: str = GPT2, edges: int = 4) -> Race:
    """Both sides run the same TransformerLens model."""
    if adapter.lens_version() < "4":
        raise UnavailableError("its peer, edge attribution, needs TransformerLens 4")
    from transformer_lens.tools.analysis.attribution_patching import (
        EdgeAttributionConfig,
        attribution_patch,
    )

    model = wmprobe.load_pretrained(name)
    clean, corrupted, answers = lookups(model.tokenizer, max(2, round(4 * scale)), edges)
    spans = {str(position): position for position in range(len(clean[0]))}

    def ours() -> pd.DataFrame:
        return wmprobe.score_connections(model, clean, corrupted, answers, spans=spans, steps=1)

    def metric(logits: Tensor) -> Tensor:
        return logits[0, -1, answers[0][0]] - logits[0, -1, answers[0][1]]

    def peer() -> dict[tuple[Any, Any], float]:
        prompts, config = map(torch.tensor, (clean, corrupted)), EdgeAttributionConfig("edge")
        return attribution_patch(model, *prompts, metric, config).edge_scores

    def check(table: pd.DataFrame, theirs: dict[tuple[Any, Any], float]) -> None:
        """We leave out the connections that cannot carry a difference: theirs must be zero."""
        scores = {(w, r, span): score for w, r, span, score in table.to_numpy().tolist()}
        found = [scores.pop((_named(w), _named(r), str(r.position)), 0) for w, r in theirs]
        np.testing.assert_equal(len(scores), 0)
        np.testing.assert_allclose(found, list(theirs.values()), rtol=1e-2, atol=1e-4)

    work = f"Every connection of {name} at each of {len(spans)} positions, {len(clean)} pairs"
    return Race(work, ours, peer, check, warming_turns=1)


def _named(node: Any) -> str:
    """Our name for one of TransformerLens's writers or readers."""
    if node.kind in ("embed", "logits"):
        return node.kind
    if node.head is None:
        return f"L{node.layer}MLP"
    return f"L{node.layer}H{node.head}" + ("" if "out" in node.kind else f".{node.kind[0]}")


def prefill_race(scale: float, *, cached: bool, name: str = LANGUAGE_MODEL) -> Race:
    """A ``cached`` peer reads the prompts' common beginning once."""
    from transformers import AutoModelForCausalLM, DynamicCache

    questions = generate_benchmark(
        "graphinstruct", scale=0.02, tasks=["connectivity"], max_nodes=10
    )
    pool, selection = Pool(questions[16:]), Selection(count=4, shared=True)
    asked = questions[: max(2, round(16 * scale))]
    prompts = [build_prompt(query, pool.choose(query, selection)).text for query in asked]
    backend = LocalBackend(Model(name=name, device="cpu"))
    sampling, tokenizer = Sampling(temperature=0, max_tokens=1), hub.load_tokenizer(name)
    network = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    cache_name = "cache" if "cache" in signature(network.forward).parameters else "past_key_values"

    def reply(texts: list[str]) -> list[str]:
        replies = dict(backend.answer([Request(text, 0) for text in texts], sampling))
        return [replies[index].text for index in range(len(texts))]

    def ours() -> list[str]:
        found = reply(prompts)
        reply(["Hello"])  # So that the next turn reads the demonstrations again.
        return found

    @torch.inference_mode()
    def peer() -> list[str]:
        inputs = [hub.tokenize(tokenizer, text).input_ids for text in prompts]
        differs = (len(set(column)) > 1 for column in zip(*inputs, strict=False))
        shared, past, chosen = list(differs).index(True), DynamicCache() if cached else None, []
        for ids in inputs:
            unread = torch.tensor([ids[0 if past is None else past.get_seq_length() :]])
            logits = network(unread, **{cache_name: past}, logits_to_keep=1).logits
            chosen.append(logits[0, -1].argmax().item())
            if past is not None:
                past.crop(shared - len(ids))
        return [tokenizer.decode([token], skip_special_tokens=True) for token in chosen]

    reply(["Hello"])
    work = f"The first token of {name}'s reply to {len(asked)} questions after 4 shared examples"
    return Race(work, ours, peer, np.testing.assert_equal)


RACES: dict[str, Callable[[float], Race]] = {
    "patch_pretrained": patching_race,
    "patch_bridged": partial(bridged_patching_race, name=SMOL),
    "patch_bridged_pythia": partial(bridged_patching_race, name=PYTHIA),
    "decode_bridged": partial(bridged_decoding_race, name=SMOL),
    "decode_bridged_pythia": partial(bridged_decoding_race, name=PYTHIA),
    "circuit": circuit_race,
    "qa_prefill": partial(prefill_race, cached=False),
    "qa_prefill_cached": partial(prefill_race, cached=True),
}
