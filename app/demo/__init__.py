"""The bundled example that `coverset demo` takes through a running service."""
