"""The judge: the `safetensors` package."""

import safetensors

from support.models import Model, Tensor


def load(path):
    """The model as the reference reads it. Raises SafetensorError for a file that it rejects."""
    tensors = {
        name: Tensor(entry["dtype"], list(entry["shape"]), bytes(entry["data"]))
        for name, entry in safetensors.deserialize(path.read_bytes())
    }
    with safetensors.safe_open(path, framework="numpy") as file:
        return Model(tensors, file.metadata())


def accepts(path):
    try:
        safetensors.deserialize(path.read_bytes())
    except safetensors.SafetensorError:
        return False
    return True


def read_range(path, name, start, stop):
    """Bytes of a one-dimensional U8 tensor, in a file too large to load."""
    with safetensors.safe_open(path, framework="numpy") as file:
        return file.get_slice(name)[start:stop].tobytes()
