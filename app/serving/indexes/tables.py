"""The tables of the indexes over predictions."""

import sqlalchemy as sa

from app.storage.tables import Key, metadata, primary, project, required

# A block with fewer predictions than this is still open: the next ones of its revision join it.
OPEN_BELOW = 256
_open = sa.text(f"predictions < {OPEN_BELOW}")

# Each row is a block of facts about predictions of one revision. A request lies in exactly one block.
fact_blocks = sa.Table(
    "fact_blocks",
    metadata,
    primary("last_key"),
    required("first_key", Key),
    project(),
    required("predictor", sa.Text),
    required("revision", sa.Integer),
    required("model_version", sa.Text),
    required("calibration_id", sa.Text),
    required("predictions", sa.Integer),
    required("facts", sa.LargeBinary),
    sa.Index("fact_blocks_by_revision", "project", "predictor", "revision", "last_key"),
    sa.Index("fact_blocks_by_age", "project", "first_key"),
    sa.Index("open_fact_blocks", "predictor", sqlite_where=_open, postgresql_where=_open),
)

# These rows say which blocks hold a prediction with a given filter value.
block_tags = sa.Table(
    "block_tags",
    metadata,
    primary("tag"),
    primary("last_key"),
    required("first_key", Key),
    sa.Index("block_tags_by_block", "last_key"),
    sqlite_with_rowid=False,
)

# A run holds pairs of (hash of an item id or unit, request key), sorted by hash and cut into 2**bits pages.
item_runs = sa.Table(
    "item_runs",
    metadata,
    primary("id"),
    required("entries", sa.Integer),
    required("bits", sa.Integer),
    required("first_key", Key),
    required("last_key", Key),
)
item_pages = sa.Table("item_pages", metadata, primary("id"), required("entries", sa.LargeBinary))

group_names = sa.Table("group_names", metadata, primary("tag"), required("name", sa.Text))

INDEXES = (fact_blocks, block_tags, item_runs, item_pages, group_names)
