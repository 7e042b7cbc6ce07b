"""The table of comparisons."""

import sqlalchemy as sa

from app.storage.tables import record_table, required

comparisons = record_table(
    "comparisons",
    required("model_version", sa.Text),
    required("findings", sa.Text),
    # Fingerprints are enough to recognise the examples and their units, so the examples are not kept.
    required("unit_fingerprints", sa.LargeBinary),
    required("fingerprints", sa.LargeBinary),
    sa.Index("comparisons_by_model", "model_version", "key"),
)
