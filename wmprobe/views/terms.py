"""The glossary. A report explains a term in each section that uses it, and the manual lists all."""

import re
from collections.abc import Iterable
from typing import NamedTuple


class Term(NamedTuple):
    name: str
    meaning: str
    written: str = ""
    """A pattern for the ways in which it is written, if that is more than its name."""


TERMS = (
    Term("ablation", "Replacing a part's output by its mean, to see what breaks.", r"ablat\w+"),
    Term("AUROC", "The chance that a score ranks a true case above a false one: 0.5 is a guess."),
    Term("automaton", "A set of states, and the moves that lead from one to another."),
    Term("circuit", "The few parts of a model, and links between them, that produce a behaviour."),
    Term("coherence", "Whether a model's answers fit one consistent graph (Vafa et al. 2024)."),
    Term("context", "The edges that are listed in a prompt, before the query."),
    Term("control", "The same figure with no model, or with one that has learnt nothing."),
    Term("demonstration", "A solved question that is shown before the query."),
    Term("embedding", "The vector that a model starts from for each token."),
    Term("faithfulness", "The share of a behaviour that a circuit keeps when the rest is removed."),
    Term("fidelity", "How often a model allows just the moves that its recovered automaton does."),
    Term("fork", "A step at which a wrong turn is on offer. At a forced step there is none."),
    Term("gap", "How far rewiring an edge moves the logit of the right node against its rival's."),
    Term("hard query", "A query that has a path, and that every simple rule fails.",
         r"hard.quer(y|ies)"),
    Term("head", "One attention head: a part of a layer that copies from earlier tokens."),
    Term("hints", "Targets for a model's inner layers, with which an earlier release could train."),
    Term("in-context model", "A model that is shown edges in its prompt.", r"in.context"),
    Term("induction head", "A head that repeats what followed the current token last time."),
    Term("interval", "The range, `ci_low` to `ci_high`, that holds the true value 95 times in 100.",
         r"intervals?|ci.low"),
    Term("invented edge", "A step in an answer that is no edge of the graph.", "invent(s|ed)?"),
    Term("knockout", "Hiding some tokens from attention, to see whether the answer needs them."),
    Term("lens", "What the model would say if it stopped at a given layer: the logit lens."),
    Term("link prediction", "Guessing an edge from the edges around it, with no model."),
    Term("log-odds", "The logit of Yes less that of No.", r"log.odds"),
    Term("logit", "A model's score for a token, before it is turned into a probability."),
    Term("lookahead", "How many steps a search must follow before it can tell the right turn."),
    Term("missing edge", "An edge that no answer walks.", r"missing.edges?"),
    Term("MLP", "The part of a layer that works on each token alone."),
    Term("[NP]", "The token by which a model says that there is no path.", r"NP|no.path.accuracy"),
    Term("null", "The share that blind guesses would get."),
    Term("patching", "Copying activations from one run into another, to see what they carry.",
         r"patch(es|ed|ing)?"),
    Term("pretrained reader", "The renamed model that ships with wmprobe. It saw no real graph."),
    Term("probe", "A linear classifier that is fitted to read some fact from activations."),
    Term("query", "A question to a model: two nodes, and perhaps a length.", "query|queries"),
    Term("read-out", "A score for each pair of nodes, taken from a model, that should mark edges.",
         r"read.?outs?"),
    Term("renamed", "Given new node names in each prompt, so that memory cannot help."),
    Term("residual stream", "The vector at each token that every layer reads and adds to.",
         r"stream|resid.(pre|mid|post)"),
    Term("rewired", "With an edge moved, so that the right answer changes.", r"rewir\w+"),
    Term("role", "Which tokens of a prompt are meant, such as those of the changed edge."),
    Term("shuffled", "The control in which a probe is fitted to labels in a random order."),
    Term("simple rule", "A way to answer with no model, in one walk that sees one edge ahead.",
         r"(simple|best) rules?"),
    Term("site", "Where in a layer an activation is read, such as `resid_post` or `attn_out`."),
    Term("subject", "A model together with its prompt format and its task."),
    Term("surface", "The control that sees only simple facts about the tokens, such as degrees."),
    Term("tail", "The end of a path that training showed. A query may have one as its answer."),
    Term("untrained", "The control that is the same model with its initial weights."),
    Term("walker", "A rule with no model that follows known edges towards the target."),
    Term("zero-shot model", "A model that is shown no edges, and answers from training.",
         r"zero.shot"),
)  # fmt: skip


def terms_in(texts: Iterable[str]) -> list[Term]:
    """The terms that stand in some texts, such as sentences and the headings of columns."""
    text = " ".join(texts).replace("_", " ")
    return [
        term
        for term in TERMS
        if re.search(rf"\b(?:{term.written or term.name + 's?'})\b", text, re.IGNORECASE)
    ]
