"""Prints what becomes of messages, with lsprotocol as it comes or, given `late`, as we load it."""

import json
import pickle
import sys

import attrs

from tapecheck.lsp import late_types

if is_late := sys.argv[1] == "late":
    late_types.import_unfinished()

from lsprotocol import converters, types

converter = late_types.converter() if is_late else converters.get_converter()
classes = [c for c in vars(types).values() if type(c) is type and c.__module__ == types.__name__]
messages, pickled = json.load(sys.stdin)
seen = {"unpickled": repr(pickle.loads(bytes.fromhex(pickled))), "messages": []}
for name, data in messages:
    try:
        message = converter.structure(data, getattr(types, name))
        seen["messages"].append([repr(message), converter.unstructure(message)])
    except Exception as error:
        seen["messages"].append(type(error).__name__)
classes.remove(types.LSPObject)  # stands for any JSON
finished = sum(map(attrs.has, classes))
for cls in classes:
    cls.__new__(cls)
seen["fields"] = [[f"{f.name}: {f.type} = {f.default}" for f in attrs.fields(c)] for c in classes]
json.dump([seen, finished], sys.stdout)
