"""The OpenAPI description, generated from the same types that validate the requests."""

from importlib.metadata import version
from typing import Any

import msgspec

from owcl_stream.protocol.replies import Refusal
from owcl_stream.services.console.calls import CALLS, MAX_BYTES

_ERRORS = {
    "401": "The token is missing or wrong.",
    "403": "The Origin is not the console's.",
    "413": f"The request is over {MAX_BYTES >> 20} MiB.",
    "415": "The request is not application/json.",
    "422": "The request is malformed or cannot be carried out. Nothing has changed.",
    "503": "The pipeline did not answer. A lesson with an id is safe to send again.",
}


def description() -> dict[str, Any]:
    kinds = [Refusal, *(kind for call in CALLS for kind in (call.request, call.reply))]
    references, schemas = msgspec.json.schema_components(
        kinds, ref_template="#/components/schemas/{name}"
    )
    content = {
        kind: {"content": {"application/json": {"schema": reference}}}
        for kind, reference in zip(kinds, references, strict=True)
    }
    errors = {code: {"description": text, **content[Refusal]} for code, text in _ERRORS.items()}
    paths = {}
    for call in CALLS:
        schemas[call.request.__name__]["required"].remove("type")  # the path implies it
        paths[f"/api/{call.name}"] = {
            "post": {
                "operationId": call.name,
                "summary": call.request.__doc__,
                "requestBody": {"required": True, **content[call.request]},
                "responses": {"200": {"description": "Done.", **content[call.reply]}, **errors},
            }
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "owcl console", "version": version("owcl-stream")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
