"""Paging through all the groups or classes, of which diagnostics and reports show only so many."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from app.calibrating.calibrations.schemas import Notice
from app.conformal.diagnostics import MAX_SLICES, Breakdown, Diagnostics, Names, Slice
from app.storage.paging import Page, Paging, cursor_at


class SliceQuery(Paging):
    by: Literal["group", "class"] = "group"

    def page(self, breakdown: Breakdown, group_names: Names) -> Page[Slice]:
        """The cursor is the next slice's key, so new slices cannot shift a page."""
        by_group = self.by == "group"
        tally, names = (
            (breakdown.by_group, group_names) if by_group else (breakdown.by_class, breakdown.class_names)
        )
        start = int(np.searchsorted(tally.keys, self.position() or 0))
        stop = min(start + self.limit, len(tally.keys))
        following = cursor_at(int(tally.keys[stop])) if stop < len(tally.keys) else None
        return {"items": tally.slices(names, np.arange(start, stop)), "next": following}


def omissions(found: Diagnostics, path: str) -> Iterator[Notice]:
    """Says what was left out, and at which path it can be read."""
    for kind, plural in (("group", "groups"), ("class", "classes")):
        if count := found.get("omitted", {}).get(f"by_{kind}"):
            yield {
                "code": "slices_omitted",
                "message": f"by_{kind} shows the {MAX_SLICES:,} {plural} with the most misses, and leaves "
                f"out {count:,}. GET {path}/slices?by={kind} pages through all of them.",
            }
