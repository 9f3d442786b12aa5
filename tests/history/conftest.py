import pytest

from support.models import Model, Tensor


@pytest.fixture
def model():
    """Two layers and a tied embedding. Every value is finite in every dtype."""
    layout = {"h.0.w": [2, 2], "h.0.b": [2], "h.1.w": [2, 2], "h.1.b": [2], "embed": [3000]}
    tensors = {}
    for number, (name, shape) in enumerate(layout.items()):
        size = len(Tensor.random("F32", shape).data)
        tensors[name] = Tensor("F32", shape, bytes(0x38 + (number + at) % 7 for at in range(size)))
    return Model(tensors, {"format": "pt", "head": "embed"})
