# Settings for openapi-python-client. It knows one media type for a bare file, and warns of any other.
content_type_overrides:
  text/csv: application/octet-stream
  text/tab-separated-values: application/octet-stream
  application/x-ndjson: application/octet-stream
  application/vnd.apache.parquet: application/octet-stream
  application/x-json-rows: application/octet-stream
  application/vnd.apache.arrow.file: application/octet-stream
  application/vnd.apache.arrow.stream: application/octet-stream
  application/vnd.openxmlformats-officedocument.spreadsheetml.sheet: application/octet-stream
  application/x-npz: application/octet-stream
  application/x-npy: application/octet-stream
