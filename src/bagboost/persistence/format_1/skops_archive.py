"""The upgrade of skops archives, in which format 1 marks an embedded object by an instance of a class."""

import io
import json
import zipfile

from bagboost.persistence.stored_objects import State

_FORMAT_1_PLACEHOLDER = ("bagboost.persistence.foreign", "Placeholder")
_FORMAT_2_PLACEHOLDER_PREFIX = "<bagboost embedded object>"
_SCHEMA_FILE_NAME = "schema.json"


def upgrade_archive(archive: bytes) -> bytes:
    """Return `archive` with each placeholder instance replaced by the placeholder string of format 2."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(buffer, "w") as destination:
        for file_name in source.namelist():
            content = source.read(file_name)
            if file_name == _SCHEMA_FILE_NAME:
                content = json.dumps(json.loads(content, object_hook=_upgrade_node)).encode()
            destination.writestr(file_name, content)
    return buffer.getvalue()


def _upgrade_node(node: State) -> State:
    if (node.get("__module__"), node.get("__class__")) != _FORMAT_1_PLACEHOLDER:
        return node
    attributes = node["content"]["content"]
    index = json.loads(attributes["index"]["content"])
    return {
        "__class__": "str",
        "__module__": "builtins",
        "__loader__": "JsonNode",
        "__id__": node.get("__id__"),
        "content": json.dumps(f"{_FORMAT_2_PLACEHOLDER_PREFIX}{index}"),
        "is_json": True,
    }
