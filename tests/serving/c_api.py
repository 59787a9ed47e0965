"""Runs an export in another release of TensorFlow, through its C API: python c_api.py LIBRARY EXPORT CALLS

CALLS is a JSON file of [feeds, fetches, reply]: a .npz file by tensor name, names of tensors, and the .npz
file to write. This process must not import the installed TensorFlow.
"""

import ctypes as c
import json
import sys
from pathlib import Path

import numpy as np

DTYPES = {1: "float32", 3: "int32", 9: "int64", 10: "bool"}
P = c.c_void_p


class Output(c.Structure):
    _fields_ = (("operation", P), ("index", c.c_int))


class Runtime:
    def __init__(self, library, export):
        self.library = c.CDLL(library)
        self.status, self.graph = self.call("NewStatus"), self.call("NewGraph")
        options, tags = self.call("NewSessionOptions"), (c.c_char_p * 1)(b"serve")
        self.session = self.call(
            "LoadSessionFromSavedModel",
            options,
            None,
            export.encode(),
            tags,
            1,
            self.graph,
            None,
            self.status,
        )
        if error := self.error():
            sys.exit(error)

    def call(self, name, *arguments, gives=P):
        function = getattr(self.library, f"TF_{name}")
        function.restype = gives
        result = function(*arguments)
        return P(result) if gives is P else result

    def error(self):
        code = self.call("GetCode", self.status, gives=c.c_int)
        message = self.call("Message", self.status, gives=c.c_char_p).decode()
        return code and f"{'INVALID_ARGUMENT' if code == 3 else code}: {message}"

    def outputs(self, names):
        found = [
            Output(self.call("GraphOperationByName", self.graph, operation.encode()), int(index))
            for operation, index in (name.split(":") for name in names)
        ]
        return (Output * len(found))(*found)

    def tensor(self, array):
        code = next(code for code, dtype in DTYPES.items() if array.dtype == dtype)
        shape = (c.c_int64 * array.ndim)(*array.shape)
        tensor = self.call("AllocateTensor", code, shape, array.ndim, c.c_size_t(array.nbytes))
        c.memmove(self.call("TensorData", tensor), array.tobytes(), array.nbytes)
        return tensor

    def array(self, tensor):
        data, code = self.call("TensorData", tensor), self.call("TensorType", tensor, gives=c.c_int)
        if code not in DTYPES:  # The one string, `description`.
            size = self.call("StringGetSize", data, gives=c.c_size_t)
            return np.array([c.string_at(self.call("StringGetDataPointer", data), size)])
        axes = range(self.call("NumDims", tensor, gives=c.c_int))
        shape = [self.call("Dim", tensor, axis, gives=c.c_int64) for axis in axes]
        size = self.call("TensorByteSize", tensor, gives=c.c_size_t)
        return np.frombuffer(c.string_at(data, size), DTYPES[code]).reshape(shape)

    def run(self, feeds, fetches):
        values, results = (P * len(feeds))(*map(self.tensor, feeds.values())), (P * len(fetches))()
        given, wanted = (
            (self.outputs(feeds), values, len(feeds)),
            (self.outputs(fetches), results, len(fetches)),
        )
        self.call("SessionRun", self.session, None, *given, *wanted, None, 0, None, self.status)
        if error := self.error():
            return {"error": error}
        return {name: self.array(P(result)) for name, result in zip(fetches, results, strict=True)}


if __name__ == "__main__":
    runtime = Runtime(*sys.argv[1:3])
    for feeds, fetches, reply in json.loads(Path(sys.argv[3]).read_text()):
        np.savez(reply, **runtime.run(np.load(feeds), fetches))
