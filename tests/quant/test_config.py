"""The dense model's config says nothing of the quantisation, wherever it shows."""

import json

import pytest

from support import files, quantised, reference

SETTINGS = '"quantization_config": {"quant_method": "awq", "bits": 4, "group_size": 32}'
DENSE = '{\n\t"dtype": "float16",\n\t"limit": -Infinity\n}\n'


@pytest.fixture
def source(folder):
    quantised.vector("awq").write(folder)
    (folder / "config.json").write_text(DENSE.replace('\t"limit', f'\t{SETTINGS},\n\t"limit'))
    (folder / "quant_config.json").write_text("{}")
    (folder / "tokenizer.json").write_text("{}")
    return folder


@pytest.mark.parametrize(
    ("stored", "dense"),
    [
        ("{@}", "{}"),
        ('{ @, "a": NaN }', '{ "a": NaN }'),
        ('{"a": "é\\u00e9" ,\r\n @\r\n}', '{"a": "é\\u00e9"\r\n}'),
        ('{"a": 1, "expert_dtype": "fp4", @, "b": 1.0}', '{"a": 1, "b": 1.0}'),
        ('{"text_config": {"a": [1], @}, "b": {}}', '{"text_config": {"a": [1]}, "b": {}}'),
    ],
)
def test_no_other_byte_changes(stfs, source, tmp_path, stored, dense):
    (source / "config.json").write_bytes(stored.replace("@", SETTINGS).encode())
    stfs.run("convert", source, "dense", "-o", "dequantize")
    for folder in (tmp_path / "dense", stfs.mount(source, "dequantize") / ".as/model"):
        assert files.names(folder) == ["config.json", "model.safetensors", "tokenizer.json"]
        assert (folder / "config.json").read_bytes() == dense.encode()


def test_without_the_option_it_stays(stfs, source, tmp_path):
    stfs.run("convert", source, "copy")
    assert files.names(tmp_path / "copy") == files.names(source)
    assert SETTINGS in (tmp_path / "copy/config.json").read_text()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo >> .as/model/config.json", DENSE + "\n"),
        ("cd .as/model; mv config.json a; mv a config.json", DENSE),
        ("sed -i s/limit/most/ .as/model/config.json", DENSE.replace("limit", "most")),
        ("stfs cast . f32 2>&1", DENSE.replace("float16", "float32")),
    ],
)
def test_edits_start_from_the_dense_config(stfs, source, tmp_path, script, expected):
    mnt = stfs.mount(source, f"dequantize,output={tmp_path}/mine")
    assert mnt.status()["files"]["modified"] == []
    mnt.sh(script)
    assert bool(mnt.status()["files"]["modified"]) == (expected != DENSE)
    assert mnt.status()["warnings"] == []
    mnt.umount()
    assert (tmp_path / "mine/config.json").read_text() == expected


def test_the_stored_config_can_be_put_back(stfs, source, tmp_path):
    mnt = stfs.mount(source, f"dequantize,output={tmp_path}/mine")
    mnt.sh(f"cp {source}/config.json .as/model/")
    assert "describes a quantised model" in mnt.commit(code=5).output
    mnt.commit("-oaccept=config")
    for folder in (tmp_path / "mine", mnt / ".as/model"):
        assert SETTINGS in (folder / "config.json").read_text()


def test_it_stays_dense_after_a_commit_to_one_file(stfs, source, tmp_path):
    mnt = stfs.mount(source, f"dequantize,output={tmp_path}/mine.safetensors")
    mnt.commit()
    assert (mnt / ".as/model/config.json").read_text() == DENSE


def test_a_pipeline_with_one_quantised_component(stfs, folder, tmp_path, model):
    vector = quantised.vector("bnb-nf4")
    vector.config = {"quantization_config": {"quant_method": "bitsandbytes"}, "a": 1}
    index = {name: ["transformers", "Model"] for name in ("encoder", "transformer")}
    (folder / "model_index.json").write_text(json.dumps(index))
    for name in index:
        (folder / name).mkdir()
    model.write(folder / "encoder/model.safetensors")
    vector.write(folder / "transformer")
    assert "bnb-nf4" in stfs.run("ls", folder).stdout
    stfs.run("convert", folder, "dense", "-o", vector.option)
    for dense in (tmp_path / "dense", stfs.mount(folder, vector.option) / ".as/model"):
        assert reference.load(dense / "encoder/model.safetensors") == model
        vector.check(reference.load(dense / "transformer/model.safetensors")[vector.name])
        assert json.loads((dense / "transformer/config.json").read_text()) == {"a": 1}
