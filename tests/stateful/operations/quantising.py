"""Quantising for ComfyUI, whose FP8 NumPy can follow, and the ways back from it."""

import ml_dtypes
import numpy as np

from stateful import audit
from stateful.operations.steps import move_by
from stateful.operations.values import FLOATS, array_of, is_half_untied
from stateful.plan import Plan
from stateful.slots import BIN, JSON, Spec
from stateful.table import operation

NAME, SCALE, MARKER = "q.weight", "q.weight_scale", "q.comfy_quant"


@operation(3)
def quantise_and_go_back(s):
    """The other operations know nothing of scales, so the weight is dense again at the end."""
    plan = Plan(s.draft)
    tensor = plan.model.tensors.get(NAME)
    s.need(tensor and not plan.problems and NAME not in plan.model.metadata.values())
    s.need(tensor.dtype in ("BF16", "F32") and len(tensor.shape) == 2 and tensor.data)
    s.need(not is_half_untied(s.draft, NAME) and not s.has_warnings)
    own = array_of(tensor).astype(np.float32)
    s.need(1e-9 < np.abs(own).max() < 1e9)

    def rounded(values):
        return np.float32(np.asarray(values).astype(FLOATS[tensor.dtype]))

    scale = rounded(np.abs(own).max() / np.float32(448))
    codes = rounded(own * rounded(1 / scale)).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
    marker = b'{"format": "float8_e4m3fn"}'
    s.draft.assign(NAME, Spec("F8_E4M3", tensor.shape), codes.tobytes())
    s.draft.assign(SCALE, Spec("F32", []), scale.tobytes())
    s.draft.assign(MARKER, Spec("U8", [len(marker)]), marker)
    s.command("quantize", "comfy-fp8", NAME)
    s.end_step()
    audit.check(s)

    if s.chance(0.3):
        s.command("undo", code=move_by(s, -1))
        audit.check(s)
        s.command("redo", code=move_by(s, 1))
        audit.check(s)
    s.draft.assign(NAME, Spec("F32", tensor.shape), (np.float32(codes) * scale).tobytes())
    for name in (SCALE, MARKER):
        s.draft.remove(name, BIN)
        s.draft.remove(name, JSON)
    s.command("dequantize", "--dtype", "F32")
    s.end_step()
    audit.check(s)
    # An undo could bring the scales back among the other operations.
    s.start_from(Plan(s.draft).model)
    s.command("commit", "-oaccept=all")
    s.check_saved()
