"""The streets in OpenStreetMap XML."""

import re
from contextlib import suppress
from itertools import pairwise

import numpy as np

from wmprobe.graphs.files.text import Text
from wmprobe.graphs.formats.xmlwalk import Tag, walk
from wmprobe.graphs.listing import Listing, NamedEdges, counted

_NOT_BUILT_OR_NOT_A_WAY = frozenset(
    (
        "abandoned",
        "construction",
        "no",
        "planned",
        "platform",
        "proposed",
        "razed",
        "rest_area",
        "services",
    )
)
_FORWARD = ("yes", "true", "1", "F")
_BACKWARD = ("-1", "reverse", "T")


def read_osm(text: Text) -> Listing:
    """An edge for each step along a way tagged ``highway``, in each direction that it allows."""
    edges = NamedEdges(text.where)
    points: list[str] = []
    tags: dict[str, str] = {}
    streets = one_way = others = 0
    located: dict[str, tuple[float, float]] = {}
    for tag in walk(text, "osm"):
        if tag.name == "node" and not tag.closes:
            with suppress(KeyError, ValueError):
                given = tag.attributes
                located[given["id"]] = float(given["lon"]), float(given["lat"])
        elif tag.closes and _reports_failure(tag):
            raise text.error(
                tag.line,
                f"the server's answer is incomplete: it says {tag.text.strip()!r:.200}. "
                "Download it again, with a longer timeout or for a smaller area.",
            )
        elif tag.parent == "way" and not tag.closes:
            if tag.name == "nd":
                points.append(tag.required("ref", text))
            elif tag.name == "tag":
                tags[tag.required("k", text)] = tag.attributes.get("v", "")
        elif tag.name == "way" and tag.closes:
            if _is_street(tags, tag.attributes):
                forward, backward = _directions(tags)
                streets, one_way = streets + 1, one_way + (forward != backward)
                for u, v in pairwise(points):
                    if forward:
                        edges.add(u, v)
                    if backward:
                        edges.add(v, u)
            else:
                others += 1
            points, tags = [], {}
    listing = edges.finish(
        True,
        [
            f"Kept {counted(streets, 'way')} tagged highway ({one_way:,} one-way); dropped "
            f"{counted(others, 'other way')}, such as buildings.",
            "Map data (c) OpenStreetMap contributors, under the ODbL.",
        ],
    )
    places = np.array([located.get(point, (np.nan, np.nan)) for point in edges.index])
    if np.isfinite(places).all():
        listing.places, listing.on_earth = places, True
    else:
        listing.notes.append("Some points have no coordinates, so moves get no compass directions.")
    return listing


def _reports_failure(tag: Tag) -> bool:
    """Out of time or memory, Overpass ends its data with a remark, and the main API an error."""
    failed = re.search(r"(?i)error|timed out|out of memory", tag.text)
    return tag.name == "error" or (tag.name == "remark" and bool(failed))


def _is_street(tags: dict[str, str], attributes: dict[str, str]) -> bool:
    deleted = attributes.get("action") == "delete" or attributes.get("visible") == "false"
    built = tags.get("highway", "no") not in _NOT_BUILT_OR_NOT_A_WAY
    return built and not deleted and tags.get("area") != "yes"


def _directions(tags: dict[str, str]) -> tuple[bool, bool]:
    """Whether traffic may follow the order of a way's points, and whether it may oppose it."""
    implied = tags.get("junction") in ("roundabout", "circular") or tags["highway"] == "motorway"
    one_way = tags.get("oneway", "yes" if implied else "no")
    return one_way not in _BACKWARD, one_way not in _FORWARD
