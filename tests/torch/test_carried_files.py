"""An output folder has every file that transformers' own tokenizers ask for."""

import re
from pathlib import Path

import transformers

from support import files


def test_no_tokenizer_loses_a_file(stfs, source, folder, tmp_path):
    names = set()
    for path in Path(transformers.__file__).parent.rglob("tokenization_*.py"):
        for table in re.findall(r"VOCAB_FILES_NAMES[^=\n]*= \{([^}]*)\}", path.read_text()):
            names.update(re.findall(r':\s*"([^"]+)"', table))
    assert len(names) > 15
    for name in names:
        (folder / name).write_text("{}")
    stfs.run("convert", folder, "out")
    assert files.names(tmp_path / "out") == files.names(folder)
