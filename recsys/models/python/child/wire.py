"""A message travels as a line of JSON, then its arrays as bytes and its frames as Arrow.

NumPy and PyArrow are imported late, so that a model can be the first to import them.
"""

import json
from contextlib import suppress
from socket import socket
from typing import Any

Message = dict[str, Any]


def send(channel: socket, message: Message) -> None:
    """Send a message whose values are arrays, frames, or anything that JSON can hold."""
    frames = [name for name, value in message.items() if hasattr(value, "columns")]
    arrays = {name: value for name, value in message.items() if hasattr(value, "dtype")}
    plain = {name: value for name, value in message.items() if name not in (*frames, *arrays)}
    forms = {name: (array.shape, array.dtype.str) for name, array in arrays.items()}
    channel.sendall(json.dumps([plain, forms, frames]).encode() + b"\n")
    for array in arrays.values():
        if array.size:
            channel.sendall(array.ravel().view("u1"))
    for name in frames:
        import pyarrow as pa

        table = pa.Table.from_pandas(message[name], preserve_index=False)
        with channel.makefile("wb") as file, pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table)


def receive(channel: socket) -> Message:
    """Read a message, or raise EOFError if the sender has gone.

    The sender must wait for a reply before its next message, since reading is buffered.
    """
    with channel.makefile("rb") as file, suppress(ConnectionError):
        if not (line := file.readline()).endswith(b"\n"):
            raise EOFError
        message, forms, frames = json.loads(line)
        for name, (shape, kind) in forms.items():
            import numpy as np

            array = message[name] = np.empty(shape, kind)
            if file.readinto(array.ravel().view("u1").data) < array.nbytes:
                raise EOFError
        for name in frames:
            import pyarrow as pa

            message[name] = _as_frame(pa.ipc.open_stream(file).read_all())
        return message
    raise EOFError


def _as_frame(table: Any) -> Any:
    try:
        from recsys.frames import to_pandas
    except TypeError:  # A model's own pandas may be older than 2.3, which has only objects.
        return table.to_pandas()
    return to_pandas(table)
