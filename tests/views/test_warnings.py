"""What is said when a cast, a written view or a commit ruins something."""

import hashlib
import json
import re

import numpy as np
import pytest
from views import arrays
from views.arrays import tensor, view

from support import files, reference, shards
from support.models import Model, Tensor


@pytest.fixture
def model():
    return Model(
        {
            "grid": tensor("F16", np.ones([2, 3])),
            "cube": tensor("I32", np.ones([2, 3, 2])),
            "kernel": tensor("F32", np.ones([2, 3, 1, 1])),
        }
        | {dtype: tensor(dtype, [1, 1]) for dtype in ["F64", "C64", "F4", "F8_E4M3", "F8_E8M0"]}
    )


@pytest.fixture
def mount_of(stfs, folder):
    return lambda *parts: stfs.mount(Model(*parts).write(folder / "other.safetensors"))


def warnings(mnt):
    return [f"{warning['path']}: {warning['message']}" for warning in mnt.status()["warnings"]]


@pytest.mark.parametrize("dtype", ["F16", "BF16", "F8_E4M3", "F8_E5M2", "F8_E5M2FNUZ"])
def test_a_cast_counts_what_ml_dtypes_loses(stfs, mount_of, dtype):
    stored = arrays.patterns("F32")
    before = np.append(arrays.array(stored), np.float32([np.inf, -np.inf]))
    after = arrays.cast(arrays.cast(before, dtype), "F32")
    report = stfs.run("cast", mount_of({"w": tensor("F32", before)}), dtype).stdout
    for outcome, lost in {
        "overflowed": np.isfinite(before) & ~np.isfinite(after),
        "underflowed to zero": (before != 0) & (after == 0),
        "went from Inf to NaN": np.isinf(before) & np.isnan(after),
    }.items():
        found = re.search(rf"(\d+) values? {outcome}", report)
        assert (int(found[1]) if found else 0) == lost.sum(), report


def test_a_cast_names_the_tensors_that_it_ruins(stfs, mount_of):
    mnt = mount_of(
        {
            "fine": tensor("F32", [1, 2, 1e-9]),
            "zeros": tensor("F32", [0, 0]),
            "sparse": tensor("F32", [0, 0, 0, 5e-4]),
            "mask": tensor("F32", [0, -np.inf]),
        }
    )
    result = stfs.run("cast", mnt, "F8_E4M3")
    assert "2 values underflowed to zero" in result.stdout
    assert '1 tensor ("sparse") lost most' in result.stdout
    assert '1 tensor ("mask") gained Inf or NaN' in result.stdout


def test_a_dry_run_speaks_of_nothing_to_undo(stfs, mount_of):
    mnt = mount_of({"weight": tensor("F8_E5M2", [np.inf]), "weight_scale": tensor("F32", [1])})
    said = stfs.run("cast", "-n", mnt, "F8_E4M3").output
    assert "would have gained Inf or NaN" in said
    assert said.count("would have changed dtype") == 2
    assert "undo" not in said


def test_a_cast_that_cannot_overflow_still_counts_underflow(stfs, mount_of):
    mnt = mount_of({"w": tensor("F8_E4M3FNUZ", [2**-10, 1])})
    assert "1 value underflowed" in stfs.run("cast", mnt, "F8_E4M3").stdout


def test_a_harmless_cast_says_one_line(stfs, mount_of):
    mnt = mount_of({"w": tensor("F32", [0, 0.1, np.inf, np.nan])})
    report = stfs.run("cast", mnt, "F16").output
    assert report == "staged the cast of 1 tensor to F16: 0 values overflowed\n"


# The tensors of one module, and how many weights and scales a cast to F64 changes.
SCHEMES = {
    "fp8": ("weight:F8_E4M3 weight_scale:F32 input_scale:F32 bias:F32", 1, 2),
    "fp8 blocks": ("weight:F8_E4M3 weight_scale_inv:F8_E8M0", 1, 1),
    "fp8 experts": ("up:F8_E4M3 up_scale_inv:F32 down:F8_E4M3 down_scale:F32", 2, 2),
    "fp8 cast before": ("weight:BF16 weight_scale:BF16", 1, 1),
    "comfyui": ("weight:F8_E5M2 scale_weight:F32 scale_input:F32", 1, 2),
    "gpt-oss": ("up_proj_blocks:U8 up_proj_scales:F8_E8M0 up_proj_bias:BF16", 0, 1),
    "modelopt": ("weight:U8 weight_scale:F8_E4M3 weight_scale_2:F32", 0, 2),
    "compressed": ("weight_packed:U8 weight_scale:F8_E4M3 weight_global_scale:F32", 0, 2),
    "gptq": ("qweight:I32 qzeros:I32 scales:F16 g_idx:I32", 0, 1),
    "nf4": ("weight:BF16 weight.absmax:U8 weight.quant_map:F32 weight.nested_absmax:F32", 1, 2),
    "int8": ("weight:I8 SCB:F32", 0, 1),
    "mlx": ("weight:U32 scales:F16 biases:F16", 0, 2),
    "unscaled fp8": ("weight:F8_E4M3 bias:F32 upscale:F32", 0, 0),
    "dense": ("weight:F32 scale:F32 scales:F32 biases:F32 logit:F32 logit_scale:F32", 0, 0),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_casting_a_quantised_model_warns(stfs, mount_of, scheme):
    members, weights, scales = SCHEMES[scheme]
    pairs = [member.split(":") for member in members.split()]
    mnt = mount_of({f"layer.{name}": tensor(dtype, [1, 1]) for name, dtype in pairs})
    said = stfs.run("cast", mnt, "F64").stderr
    for noun, count in {"quantised weight": weights, "quantisation scale": scales}.items():
        assert re.findall(rf"(\d+) {noun}", said) == ([str(count)] if count else [])


@pytest.mark.parametrize(("shape", "packed"), [([6, 1], True), ([2, 3], False)])
def test_floats_beside_an_absmax_are_packed_only_as_a_column(stfs, mount_of, shape, packed):
    mnt = mount_of({"w": tensor("BF16", np.ones(shape)), "w.absmax": tensor("F32", [1])})
    assert ("quantised weight" in stfs.run("cast", mnt, "F16").stderr) == packed


def test_a_glob_warns_only_of_what_it_casts(stfs, mount_of):
    one = tensor("F32", [1])
    mnt = mount_of({"a.weight": tensor("F8_E4M3", [1]), "a.weight_scale": one, "norm": one})
    assert stfs.run("cast", mnt, "BF16", "norm").stderr == ""
    said = stfs.run("cast", mnt, "BF16", "*.weight").stderr
    assert '1 quantised weight ("a.weight")' in said
    assert "quantisation scale" not in said


def test_written_values_that_are_lost_are_counted(mnt):
    for name, text, said in [
        (
            "grid",
            "1e5 -1e5 1e-9\n0 inf nan\n",
            "2 values overflowed to Inf and 1 value underflowed",
        ),
        ("F64", "1e999 1e-999\n", "1 value overflowed to Inf and 1 value underflowed to zero"),
        ("C64", "1e99j 1e-999\n", "1 value overflowed to Inf and 1 value underflowed to zero"),
        ("F8_E4M3", "500 -inf\n", "1 value overflowed to NaN and 1 value went from Inf to NaN"),
        ("F8_E8M0", "0 1\n", "1 value fell out of range and became NaN"),
        ("F4", "100 0.1\n", "1 value overflowed and stopped at 6 or -6 and 1 value underflowed"),
    ]:
        mnt.sh("stfs discard .")
        view(mnt, "txt", name).write_text(text)
        (warning,) = warnings(mnt)
        assert warning.startswith(f"{name}.bin: {said}")


def test_an_array_that_loses_values_is_counted(mnt):
    for values, said in [
        (np.float64([1e5, 1e-9, 1]), "1 value overflowed to Inf and 1 value underflowed"),
        (np.full([130, 70], 1e-9, ">f4", order="F"), "9100 values underflowed"),
        (np.int64([70000, 1]), "1 value overflowed"),
    ]:
        np.save(view(mnt, "npy", "grid"), values)
        (warning,) = warnings(mnt)
        assert said in warning


def test_mere_rounding_is_no_loss(mnt):
    view(mnt, "txt", "grid").write_text("0.1 65519 6e-8\n-0 inf nan\n")
    view(mnt, "txt", "F64").write_text("0e-999 -inf\n")
    np.save(view(mnt, "npy", "F8_E4M3"), [0.3, np.nan])
    assert warnings(mnt) == []


@pytest.mark.parametrize(
    ("name", "lines", "said"),
    [
        ("grid", [2, 2, 2], "3 lines of 2 values"),
        ("grid", [0, 2, 0, 2, 2, 0], "3 lines of 2 values"),
        ("grid", [2, 4], "not 3 values on each"),
        ("cube", [3, 3, 3, 3], "4 lines of 3 values"),
        ("kernel", [2, 2, 2], "3 lines of 2 values"),
        ("grid", [3, 3], None),
        ("grid", [6], None),
        ("grid", [1] * 6, None),
        ("cube", [6, 6], None),
        ("cube", [5, 5, 2], None),
        ("kernel", [3, 3], None),
    ],
)
def test_text_of_another_shape_warns(mnt, model, name, lines, said):
    view(mnt, "txt", name).write_text("\r\n".join(",".join("7" * count) for count in lines))
    assert mnt.read()[name] == tensor(model[name].dtype, np.full(model[name].shape, 7))
    assert [said in warning for warning in warnings(mnt)] == ([True] if said else [])


def test_a_warning_reaches_the_log_the_status_and_the_commit(stfs, mnt, source):
    mnt.sh("printf '1 2\\n3 4\\n5 1e9\\n' > t; mv t .as/txt/grid.txt")
    (warning,) = warnings(mnt)
    assert "3 lines of 2" in warning
    assert "1 value overflowed" in warning
    assert warning in mnt.log
    assert warning in stfs.run("status", mnt).stdout
    assert warning in mnt.commit(code=5).output
    assert warning in mnt.commit("-oaccept=values").output
    assert reference.load(source)["grid"] == tensor("F16", [[1, 2, 3], [4, 5, np.inf]])
    assert warnings(mnt) == []


@pytest.mark.parametrize(
    ("script", "paths"),
    [
        ("seq 6 > .as/txt/grid.txt", []),
        ("head -c 12 /dev/zero > grid.bin", []),
        ("stfs discard . grid", []),
        ("rm grid.*", []),
        ("seq 2 > .as/txt/F64.txt", ["grid.bin"]),
        ("stfs cast . F32 grid 2>&1", ["grid.bin"]),
        ("mv grid.bin new.bin; mv grid.json new.json", ["new.bin"]),
    ],
)
def test_a_warning_stays_with_the_values(mnt, script, paths):
    np.save(view(mnt, "npy", "grid"), np.full([2, 3], 1e-9))
    mnt.sh(script)
    assert [warning["path"] for warning in mnt.status()["warnings"]] == paths


DIGEST = hashlib.sha256(b"data").hexdigest()
OWN_HASHES = {
    "modelspec.hash_sha256": f"0x{DIGEST}",
    "sshs_model_hash": DIGEST,
    "sshs_legacy_hash": DIGEST[:8],
    "SHA-256": DIGEST.upper(),
    "weights_checksum": f"sha256:{DIGEST}",
}
OTHER_ENTRIES = {
    "ss_sd_model_hash": DIGEST[:8],
    "ss_new_vae_hash": DIGEST,
    "ss_sd_scripts_commit_hash": DIGEST[:40],
    "base_model_sha256": DIGEST,
    "model": DIGEST,
    "hash": "None",
}


@pytest.fixture
def hashed(mount_of):
    tensors = {"w": tensor("F32", [1]), "b": Tensor.of_bytes(b"b")}
    return mount_of(tensors, OWN_HASHES | OTHER_ENTRIES)


def named_hashes(text):
    return sorted(re.findall(r'the hash "([^"]*)"', text))


@pytest.mark.parametrize(
    "script",
    ["stfs cast . F16", "printf x > b.bin", "rm b.*", "cp b.bin c.bin; cp b.json c.json"],
)
def test_changed_tensors_make_hashes_stale(hashed, script):
    hashed.sh(script)
    assert warnings(hashed) == []
    assert reference.load(hashed / ".as/model/other.safetensors").metadata == OTHER_ENTRIES
    assert named_hashes(hashed.commit().output) == sorted(OWN_HASHES)
    assert json.loads((hashed / "__metadata__.json").read_text()) == OTHER_ENTRIES
    assert hashed.is_unedited()


def test_hashes_hold_while_the_tensors_do(hashed):
    hashed.sh("sed -i s/None/none/ __metadata__.json")
    assert named_hashes(hashed.commit().output) == []


def test_a_hash_that_was_renewed_or_removed_is_not_named(hashed):
    files.write_at(hashed / "b.bin", 0, b"x")
    kept = {"sshs_model_hash": DIGEST[::-1], "sshs_legacy_hash": DIGEST[:8], "md5": DIGEST[:32]}
    (hashed / "__metadata__.json").write_text(json.dumps(kept))
    assert named_hashes(hashed.commit().output) == ["sshs_legacy_hash"]


def test_a_repair_that_drops_a_tensor_makes_hashes_stale(stfs, folder):
    tensors = {"a": Tensor.of_bytes(b"kept"), "b": Tensor.of_bytes(b"lost")}
    source = Model(tensors, OWN_HASHES).write(folder / "cut.safetensors")
    source.write_bytes(source.read_bytes()[:-1])
    output = folder / "whole.safetensors"
    said = stfs.run("convert", source, output, "-o", "repair").output
    assert list(reference.load(output).tensors) == ["a"]
    assert named_hashes(said) == sorted(OWN_HASHES)


def test_only_the_shard_that_changed_loses_its_own_hash(stfs, folder):
    parts = shards.sample()
    for number, part in enumerate(parts.values()):
        part.metadata = {"sha256": DIGEST[number:]}
    shards.write(folder, parts)
    stfs.run("cast", folder, "F64", *parts[shards.name(1)].tensors)
    stfs.run("commit", folder)
    kept = [reference.load(folder / name).metadata for name in parts]
    assert [bool(metadata) for metadata in kept] == [False] + [True] * (len(parts) - 1)
