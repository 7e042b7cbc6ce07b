"""The predict path, and the format of the records that it stores."""
