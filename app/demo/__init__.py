"""The bundled examples that `coverset demo` takes through a running service."""
