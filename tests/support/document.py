"""Reading the OpenAPI document."""


def operations_of(document):
    """Each operation by its id, in the document's order, with its `method` and `path` added."""
    return {
        operation["operationId"]: operation | {"method": method.upper(), "path": path}
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }
