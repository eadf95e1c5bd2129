"""Which columns hold an edge's ends and label: by the user's word, their names or their values."""

import re
from collections.abc import Hashable, Sequence
from itertools import combinations

from wmprobe.errors import UserError, suggestion
from wmprobe.graphs.described import LABEL_NAMES, is_direction, plain
from wmprobe.graphs.listing import listed, shown
from wmprobe.graphs.options import ReadOptions
from wmprobe.graphs.tables.rows import DATE, is_number
from wmprobe.graphs.tables.triples import are_facts, are_triples, could_be_triples, has_three

Pair = tuple[int, int]


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# Words for the two ends, the surest first.
_ROLES = [
    (_set("source src from origin orig"), _set("target tgt trg dst dest destination to sink")),
    *(
        (_set(sources), _set(targets))
        for sources, targets in [
            ("sender caller citing follower", "receiver recipient callee cited followee followed"),
            ("von quelle origen origine origem", "nach ziel destino destination cible"),
            ("subject", "object"),
            ("head", "tail"),
            ("ego", "alter"),
            ("parent", "child"),
            ("start begin", "end stop"),
            ("u", "v"),
            ("1", "2"),
            ("i", "j"),
            ("a", "b"),
        ]
    ),
]
_FILLERS = _set("id ids node nodes vertex name label index idx key")
_MEASURES = _set(
    "weight weights value count cost length distance capacity score time timestamp date year "
    "type relation sign rating amount lat lon lng latitude longitude port minutes duration"
)
_NOUNS = (
    _FILLERS | _MEASURES | _set("user person friend item author paper gene protein actor unnamed")
)
_INDEX = re.compile(r"(?i)|#|unnamed: ?\d+|(edge|link|row)?[ _]?(id|index|no\.?|nr\.?|number)|row")
_FIXED_PAIRS = (
    (r":start_id(\(.*\))?", r":end_id(\(.*\))?"),
    (r"(current[ _]?)?state", r"(next|new)([ _]?state)?|state[ _]?next"),
)
"""Ends whose names differ in more than a word: those of Neo4j's imports, and an automaton's."""
_ASK = "Name the source and the target with --columns, such as --columns"


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100])
    spaced = re.sub(r"(?i)\b(from|to|source|target|src|dst)(?=node|id\b)", r"\1 ", spaced)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def _matches(header: Sequence[str], role: int) -> list[tuple[Pair, frozenset[str]]]:
    """Pairs of columns whose names differ in a role's word alone, with the words that remain."""
    sources, targets = _ROLES[role]
    words = [frozenset(_words(name)) for name in header[:200]]
    return [
        ((i, j), (first - sources) | (second - targets))
        for i, first in enumerate(words)
        if len(first & sources) == 1
        for j, second in enumerate(words)
        if i != j
        and len(second & targets) == 1
        and first - sources - _FILLERS == second - targets - _FILLERS
        and not (first - sources) & _MEASURES
    ]


def names_endpoints(cells: Sequence[str]) -> bool:
    """Whether a row is surely a header: it has the likes of 'source' and 'target'."""
    return any(rest <= _FILLERS for _, rest in _matches(cells, 0))


def sounds_like_header(cells: Sequence[str]) -> bool:
    """Whether a row has the words of a header, which could also be names of nodes."""
    paired = any(_matches(cells, role) for role in range(len(_ROLES))) or _fixed_pair(cells)
    is_triple = [cell.lower() for cell in cells] in (["s", "p", "o"], ["h", "r", "t"])
    return bool(paired) or is_triple or all(_NOUNS & set(_words(cell)) for cell in cells if cell)


def is_measure(name: str) -> bool:
    """Whether a column's name says that it describes an edge and is not one of its ends."""
    words = set(_words(name))
    return bool(words) and words <= _MEASURES | {"edge"}


def is_counter(values: Sequence[str]) -> bool:
    """Whether values run 0, 1, 2... or 1, 2, 3..."""
    return any(list(values) == [str(i + start) for i in range(len(values))] for start in (0, 1))


def choose_columns(
    header: Sequence[Hashable] | None,
    values: Sequence[Sequence[str]],
    options: ReadOptions,
    *,
    where: str,
) -> tuple[int, int, int | None]:
    """The source, target and label columns, given some of each column's ``values`` as text."""
    label = None
    if options.labels is not None and not options.unlabelled:
        label = _find(options.labels, header or (), len(values), where)
    ends = _choose_ends(header, values, options.endpoints, label=label, where=where)
    if label in ends:
        raise UserError(f"{where}: --labels names a column of nodes. {_ASK} 1,3.")
    if options.labels is None:
        label = _evident_label([str(name) for name in header or ()], values, ends)
    return (*ends, label)


def _evident_label(names: list[str], values: Sequence[Sequence[str]], ends: Pair) -> int | None:
    """A column with a label's name; or words between the two ends of a triple."""
    others = [
        i
        for i, column in enumerate(values)
        if i not in ends and any(column) and not is_direction(column)
    ]
    if named := [i for i in others if names and plain(names[i]) in LABEL_NAMES]:
        return min(named, key=lambda i: LABEL_NAMES.index(plain(names[i])))
    between = others == [1] and has_three(values) and not (names and is_measure(names[1]))
    return 1 if between and (are_triples(values) or not any(map(is_number, values[1]))) else None


def _choose_ends(
    header: Sequence[Hashable] | None,
    values: Sequence[Sequence[str]],
    wanted: Sequence[Hashable],
    *,
    label: int | None,
    where: str,
) -> Pair:
    if wanted:
        source, target = (_find(column, header or (), len(values), where) for column in wanted)
        if source == target:
            raise UserError(f"{where}: --columns names the same column twice.")
        return source, target
    names = [str(name) for name in header or ()]
    # pandas heads unnamed columns 0, 1, 2..., where 1 and 2 are not the two ends.
    unnamed = not names or ("0" in names and is_counter([name for name in names if name]))
    if not unnamed and (pair := named_pair(names, where)):
        if min(pair) > 1 and all(map(DATE.match, values[pair[0]])):
            raise UserError(f"{where}: {shown(names[pair[0]])} holds dates, not nodes. {_ASK} 1,2.")
        return pair
    if names and [name.casefold() for name in names[:2]] == ["id", "label"]:
        raise UserError(f"{where}: this looks like a table of nodes, with no edges. {_ASK} 1,2.")
    left = [i for i, column in enumerate(values) if any(column) or (names and names[i])]
    left = [i for i in left if i != label]
    if names:
        left = [i for i in left if not is_measure(names[i])]
        while len(left) > 2 and _is_index(names[left[0]], values[left[0]]):
            del left[0]
    if len(left) < 2:
        found = f" among {listed(names)}" if names else ""
        raise UserError(f"{where}: found no two columns of nodes{found}. {_ASK} 1,2.")
    is_relation = len(names) > 2 and plain(names[1]) in (*LABEL_NAMES, "p", "r")
    may_be_triples = left == [0, 1, 2] and has_three(values) and (unnamed or is_relation)
    if may_be_triples:
        linked = are_triples(values) if unnamed else set(values[0]) & set(values[2])
        if linked or are_facts(values):
            return 0, 2
    if rival := _rival(left[:12], values):
        raise UserError(
            f"{where}: the nodes could be in columns {left[0] + 1} and {left[1] + 1}, or in "
            f"{rival[0] + 1} and {rival[1] + 1}. {_ASK} {rival[0] + 1},{rival[1] + 1}."
        )
    more_columns = unnamed and left[:3] == [0, 1, 2] and are_facts(values[:3])
    if more_columns or (may_be_triples and could_be_triples(values)):
        raise UserError(
            f"{where}: {listed([column[0] for column in values[:3]])} could be a subject, a "
            "relation and an object, or an edge and its label. Pass --labels 2 or --labels 3 "
            "for the label's column, or --columns 1,2 for those of the nodes."
        )
    return left[0], left[1]


def _is_index(name: str, values: Sequence[str]) -> bool:
    return bool(_INDEX.fullmatch(name)) and (not name or len(set(values)) == len(values))


def _find(column: Hashable, header: Sequence[Hashable], width: int, where: str) -> int:
    if column in header:
        return list(header).index(column)
    folded = [str(name).casefold() for name in header]
    if isinstance(column, str) and column.casefold() in folded:
        return folded.index(column.casefold())
    if re.fullmatch(r"\d{1,9}", str(column)) and 1 <= int(str(column)) <= width:
        return int(str(column)) - 1
    raise UserError(
        f"{where}: no column {shown(column)}; the numbers run from 1 to {width}."
        f"{suggestion(column, header)}"
    )


def named_pair(names: Sequence[str], where: str) -> Pair | None:
    """The two columns whose names say that they are the source and the target."""
    return _pair_by_roles(names, where) or _fixed_pair(names)


def _fixed_pair(names: Sequence[str]) -> Pair | None:
    for patterns in _FIXED_PAIRS:
        sources, targets = (
            [i for i, name in enumerate(names) if re.fullmatch(pattern, name, re.IGNORECASE)]
            for pattern in patterns
        )
        if len(sources) == len(targets) == 1:
            return sources[0], targets[0]
    return None


def _pair_by_roles(names: Sequence[str], where: str) -> Pair | None:
    for role in range(len(_ROLES)):
        if not (found := _matches(names, role)):
            continue
        # 'source' beats 'source_id', which beats 'source_name' and 'source_city'.
        ranks = [(bool(rest), "id" not in rest, len(rest)) for _, rest in found]
        best = [pair for (pair, _), rank in zip(found, ranks, strict=True) if rank == min(ranks)]
        if len(best) > 1:
            raise UserError(
                f"{where}: several columns could hold the nodes: "
                f"{listed([names[i] for i in sorted({i for pair in best for i in pair})])}. "
                f"{_ASK} {best[0][0] + 1},{best[0][1] + 1}."
            )
        # A knowledge graph's edges run from head to tail, and graph theory's from tail to head.
        if "head" in _ROLES[role][0]:
            return min(best[0]), max(best[0])
        # Words such as 'start' and 'end' may as well name times beside the first two columns.
        if (
            names_endpoints([names[i] for i in best[0]])
            or min(best[0]) < 2
            or not _could_be_nodes(names[:2])
        ):
            return best[0]
        # STRING has names under 'node1' and 'node2', and then their ids.
        if (0, 1) in (pair for pair, _ in found):
            return 0, 1
        raise UserError(
            f"{where}: the nodes could be under {listed(names[:2])} or under "
            f"{listed([names[i] for i in best[0]])}. {_ASK} {best[0][0] + 1},{best[0][1] + 1}."
        )
    return None


def _could_be_nodes(names: Sequence[str]) -> bool:
    return not any(is_measure(name) or _INDEX.fullmatch(name) for name in names)


def _rival(columns: list[int], values: Sequence[Sequence[str]]) -> Pair | None:
    """Another pair that shares more values than the first two do, as an edge's ends would."""
    sets = {i: set(values[i]) - {""} for i in columns}

    def overlap(i: int, j: int) -> float:
        return len(sets[i] & sets[j]) / max(1, len(sets[i] | sets[j]))

    first, second = columns[:2]
    # Weights share values with numbered nodes by chance, so numbers count only after a
    # column that is no node: row numbers, fractions, or a tag as in 'e 1 2'.
    doubtful = (
        (len(values[first]) > 4 and is_counter(values[first]))
        or (len(values[first]) > 2 and sets[first] in ({"e"}, {"a"}, {"E"}, {"edge"}))
        or any(re.fullmatch(r"-?\d*\.\d*[1-9]", value) for value in sets[first])
    )
    arrow = sets[second] <= {"-", "--", "<-", "<->", "=>", ">", "to", "pp", "pd", "\u2192"}
    for i, j in combinations(columns, 2):
        if arrow and (i, j) == (first, *columns[2:3]):
            return i, j
        words = not all(map(is_number, sets[i] & sets[j]))
        eligible = (words and not overlap(first, second)) or (doubtful and [i, j] == columns[1:3])
        if eligible and overlap(i, j) > overlap(first, second):
            return i, j
    return None
