"""The tables of calibrations, their examples, and comparisons."""

import sqlalchemy as sa

from app.storage.tables import metadata, primary, project, record_table, required, salt

calibrations = record_table(
    "calibrations",
    # These four repeat parts of the key and the recipe, for those who query with SQL.
    required("id", sa.Text),
    required("model_version", sa.Text),
    required("score", sa.Text),
    required("alpha", sa.Text),
    # It could confirm a guess at an example's id, so an erasure removes it.
    sa.Column("digest", sa.Text),
    sa.Column("description", sa.Text),
    required("examples", sa.Integer),
    required("examples_sha256", sa.Text),
    required("recipe", sa.Text),
    required("cutoffs", sa.Text),
    required("findings", sa.Text),
    sa.Column("names_sha256", sa.Text),
    salt(),
    sa.UniqueConstraint("project", "digest", name="calibrations_unique"),
    sa.Index("calibrations_by_model", "model_version", "key"),
)

# Chunks are written before their calibration, one transaction each, so that an upload never holds the write
# lock for long. Until the calibration's row exists nothing reads them, and they may be deleted.
example_chunks = sa.Table(
    "example_chunks",
    metadata,
    primary("calibration_key"),
    primary("first_row", sa.Integer),
    required("examples", sa.Integer),
    required("scores", sa.LargeBinary),
    required("inexact", sa.LargeBinary),
    required("labels", sa.LargeBinary),
    sa.Column("weights", sa.LargeBinary),
    sa.Column("draws", sa.LargeBinary),
    sa.Column("fingerprints", sa.LargeBinary),
    required("texts", sa.Text),
    required("outputs", sa.LargeBinary),
    project(),
    sa.Column("candidate_scores", sa.LargeBinary),
)


comparisons = record_table(
    "comparisons",
    required("model_version", sa.Text),
    required("findings", sa.Text),
    # Fingerprints are enough to recognise the examples and their units, so the examples are not kept.
    required("unit_fingerprints", sa.LargeBinary),
    required("fingerprints", sa.LargeBinary),
    salt(),
    sa.Index("comparisons_by_model", "model_version", "key"),
)
