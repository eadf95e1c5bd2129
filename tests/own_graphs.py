"""Examples with a graph each, in the formats of maze-transformer and of Brinkmann et al.'s trees,
and models of them. None of it uses wmprobe."""

import random
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import networkx as nx
import torch


class Format(NamedTuple):
    words: list[str]
    keys: dict
    line: Callable[[random.Random], str]
    parse: Callable[[str], tuple[nx.Graph, str, str, list[str]]]
    """From a line, or its beginning, to its graph, source, target and answer so far."""
    step: str
    end: str

    def lines(self, count, seed=0):
        rng = random.Random(seed)
        return [self.line(rng) for _ in range(count)]

    def tokens(self, text):
        return [self.words.index(word) for word in text.split()]

    def text(self, tokens):
        return " ".join(self.words[token] for token in tokens)

    def prompt(self, line):
        return re.match(r".*(<PATH_START>|: \d+)", line)[0]


def mazes(side=3):
    grid = nx.relabel_nodes(nx.grid_2d_graph(side, side), lambda cell: "({},{})".format(*cell))
    template = (
        "<ADJLIST_START> {edges} <ADJLIST_END> <ORIGIN_START> {source} <ORIGIN_END> "
        "<TARGET_START> {target} <TARGET_END> <PATH_START> {answer} <PATH_END>"
    )

    def line(rng):
        nx.set_edge_attributes(grid, {edge: rng.random() for edge in grid.edges}, "weight")
        maze = nx.minimum_spanning_tree(grid)
        edges = [rng.sample(edge, 2) for edge in rng.sample(list(maze.edges), len(maze) - 1)]
        source, target = rng.sample(list(grid), 2)
        listed = " ".join(f"{u} <--> {v} ;" for u, v in edges)
        answer = " ".join(nx.shortest_path(maze, source, target))
        return template.format(edges=listed, source=source, target=target, answer=answer)

    def parse(text):
        graph = nx.Graph(re.findall(r"(\S+) <--> (\S+) ;", text))
        source, target = re.findall(r"(?:ORIGIN|TARGET)_START> (\S+)", text)
        return graph, source, target, text.partition("<PATH_START>")[2].split()

    keys = {"task": "shortest", "template": template, "edge": "{u} <--> {v} ;", "between": " "}
    words = [*re.findall(r"<\w+>", template), "<-->", ";", "<PADDING>", *grid]
    return Format(words, keys | {"undirected": True}, line, parse, "", "<PATH_END>")


def trees(nodes=8):
    def line(rng):
        names, tree = list(map(str, rng.sample(range(nodes), nodes))), nx.DiGraph()
        tree.add_node(names[0])
        for name in names[1:]:
            tree.add_edge(rng.choice([n for n in tree if tree.out_degree(n) < 2]), name)
        goal = rng.choice([n for n in tree if not tree.out_degree(n)])
        listed = " , ".join(f"{u} >{v}" for u, v in rng.sample(list(tree.edges), nodes - 1))
        return f"{listed} | {goal} : {' >'.join(nx.shortest_path(tree, names[0], goal))} ."

    def parse(text):
        listed, goal, answer = re.split(r" [|:] ", text)
        path = answer.replace(">", "").split()
        return nx.DiGraph(re.findall(r"(\d+) >(\d+)", listed)), path[0], goal, path

    keys = {"template": "{edges} | {target} : {answer} .", "edge": "{u} >{v}", "between": " , "}
    words = [*",:|.", *map(str, range(nodes)), *(f">{n}" for n in range(nodes))]
    return Format(words, keys | {"step": " >"}, line, parse, ">", ".")


def exact(format, seen=None):
    """A function that searches the graph of its prompt. It notes each prompt in ``seen``."""

    @cache
    def following(tokens):
        text = format.text(tokens)
        if not re.search(r"<PATH_START>|: \d", text) or format.end in text.split():
            return format.end
        if seen is not None:
            seen.add(format.prompt(text))
        graph, source, target, path = format.parse(text)
        if not path:
            return source
        if path[-1] == target or not {path[-1], target} <= set(graph):
            return format.end
        ahead = nx.single_source_shortest_path(graph, path[-1]).get(target)
        return format.step + ahead[1] if ahead else format.end

    def function(tokens):
        logits = torch.zeros(*tokens.shape, len(format.words))
        for row, own in zip(logits, tokens.tolist(), strict=True):
            for place in range(len(own)):
                row[place, format.words.index(following(tuple(own[: place + 1])))] = 9
        return logits

    return function


def trained(format, *, steps, width=48, layers=2, batch=32, rate=4e-3):
    """A Hugging Face GPT-2, whose window just holds the longest line less its last token."""
    from transformers import GPT2Config, GPT2LMHeadModel

    lines = format.lines(min(steps * batch, 20_000), seed=99)
    rows = [torch.tensor(format.tokens(line)) for line in lines]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    tokens, labels = labels.clamp(min=0)[:, :-1], labels[:, 1:].clone()
    labels[:, : len(format.prompt(lines[0]).split()) - 1] = -100
    sizes = {"n_embd": width, "n_layer": layers, "n_head": 2, "n_inner": 2 * width}
    config = GPT2Config(vocab_size=len(format.words), n_positions=tokens.shape[1], **sizes)
    config.update(dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"], 0.0))
    config.update({"bos_token_id": None, "eos_token_id": None, "initializer_range": 0.1})
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = GPT2LMHeadModel(config)
        optimiser = torch.optim.AdamW(model.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps)
        for _ in range(steps):
            some = torch.randint(len(lines), (batch,))
            logits = model(tokens[some]).logits
            torch.nn.functional.cross_entropy(logits.mT, labels[some]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return model.eval()


@torch.no_grad()
def right_by_itself(model, format, lines):
    """For each line, whether the model's own forward pass writes its answer."""
    found = []
    for line in lines:
        tokens, asked = format.tokens(line), len(format.prompt(line).split())
        said = model(torch.tensor([tokens[:-1]])).logits[0, asked - 1 :].argmax(-1)
        found.append(said.tolist() == tokens[asked:])
    return found
