"""The web console: HTML pages that use the same services as the API."""
