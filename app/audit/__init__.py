"""What auditors need: searching, replaying, exporting, verifying and archiving predictions."""
