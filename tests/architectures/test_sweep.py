"""A commit is held when the real loader would not load the result whole, and only then."""

import re
import shutil
from collections import Counter

import pytest
from architectures import edits, tiny

# The edits on which stfs and the loader part, by the architecture and the edit's title.
HELD_ON_PURPOSE = [
    # A head beside a config that ties it: transformers 5 takes it, and other loaders do not.
    r'"tie_word_embeddings": (true}+: only the config|false}+: only the tensors)',
    # Loaders disagree on whether these architectures heed the setting.
    r'^(M?T5|Gemma3ForCond).*"tie_word_embeddings": false}+: only the config',
    # The same matrices load under another count of heads, and compute something else.
    r'heads": [^:]*: only the config',
]
HELD_FOR_LACK_OF_KNOWLEDGE = [
    r'^(Electra|Helium|Swin).*"hidden_size"',
    r'^(Deepseek|Falcon|Phi3|Helium).*"num_attention_heads": 2}: both',
    r'^UNet2DCondition.*"(block_out_channels|layers_per_block)".*: both$',
    r'^PixArt.*"cross_attention_dim".*: both$',
    r'^SD3.*"num_layers".*: both$',
]
MISSED = [
    r'^(M?Bart|M2M100|Marian|Pegasus).*"tie_word_embeddings".*but for .*embed_tokens',
    r"^(Qwen3Next|Qwen3_5|Swin).*: both, but for",
    r'^Siglip.*"hidden_size".*but no other setting',
]


def excuse(title, is_held):
    tables = {"missed": MISSED}
    if is_held:
        tables = {"held on purpose": HELD_ON_PURPOSE, "held falsely": HELD_FOR_LACK_OF_KNOWLEDGE}
    found = (name for name, table in tables.items() if re.search("|".join(table), title))
    return next(found, None)


@pytest.mark.parametrize(
    "architecture", tiny.TRANSFORMERS + tiny.DIFFUSERS, ids=lambda architecture: architecture.name
)
def test_the_hold_agrees_with_the_loader(stfs, folder, tmp_path, architecture, record_property):
    counts, surprises, output = Counter(), [], tmp_path / "out"
    for edit in list(edits.all_edits(architecture, folder, tmp_path / "scratch")):
        mnt = stfs.mount(folder, f"output={output}")
        edit.apply(mnt.path)
        result = mnt.umount(code=(0, 5))
        is_held = result.returncode == 5
        if is_held:
            mnt.umount("-o", "accept=config")
        fault = architecture.fault_of(output)
        shutil.rmtree(output)
        verdict = "held" if is_held else "saved"
        if is_held != bool(fault):
            verdict = excuse(f"{architecture.name} {edit.title}", is_held)
        if not verdict:
            surprises.append(f"{edit.title}: {fault or result.output}")
        counts[edit.kind, verdict] += 1
    record_property("counts", [[*key, count] for key, count in counts.items()])
    assert architecture.fault_of(folder) is None
    assert not surprises
    assert {verdict for _, verdict in counts} >= {"held", "saved"}
