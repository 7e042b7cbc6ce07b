import sqlalchemy as sa

from app.storage.tables import record_table, required

comparisons = record_table(
    "comparisons",
    required("model_version", sa.Text),
    required("findings", sa.Text),
    # Of the examples and of their units: all that the guard needs, so the examples are not kept.
    required("unit_fingerprints", sa.LargeBinary),
    required("fingerprints", sa.LargeBinary),
    sa.Index("comparisons_by_model", "model_version", "key"),
)
