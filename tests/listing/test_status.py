"""What `status`, `discard` and `commit` list, folded and not."""

import json
import random

import pytest
from listing.reading import lines, on_terminal, unfold

from support.models import Model, Tensor

DROP_LAYER_5 = """rm model.layers.5.*
    for n in {6..11}; do
        for f in model.layers.$n.*.bin; do mv $f ${f/.$n./.$((n - 1)).}; done
    done"""


def folded(stfs, *arguments):
    return lines(stfs.run(*arguments, "--fold").stdout)


def test_a_renumbering_takes_one_line(stfs, mnt):
    mnt.sh(DROP_LAYER_5)
    assert folded(stfs, "status", mnt) == [
        "removed model.layers.5.*",
        "renamed model.layers.{6..11}.* -> model.layers.{5..10}.*",
    ]
    assert len(lines(stfs.run("status", mnt).stdout)) == 14
    assert "restored model.layers.{6..11}.* from model.layers.{5..10}.*" in folded(
        stfs, "discard", mnt
    )


def test_rename_uses_a_pattern_only_where_nothing_stays(stfs, mnt):
    call = ["rename", "-n", mnt, r"^model\.", "net."]
    assert folded(stfs, *call)[:-1] == ["renamed model.* -> net.*"]
    assert folded(stfs, *call, "--except", "*.11.norm.*")[:-1] == [
        "renamed model.layers.{0..10}.* -> net.layers.{0..10}.*",
        "renamed model.layers.11.mlp.up.weight -> net.layers.11.mlp.up.weight",
    ]


def test_a_terminal_folds_unless_told_not_to(stfs, mnt):
    mnt.sh("rm *.norm.*")
    for command in (["status"], ["discard", "-n"]):
        assert "{0..11}.norm" in on_terminal(stfs, *command, mnt)
        assert on_terminal(stfs, *command, "--no-fold", mnt) == stfs.run(*command, mnt).stdout
    assert json.loads(on_terminal(stfs, "status", "--json", mnt)) == mnt.status()


@pytest.mark.parametrize("seed", range(10))
def test_folded_renames_spell_exactly_what_moved(stfs, folder, seed):
    generator = random.Random(seed)
    names = [*unfold("h.{0..11}.a.{0..2}"), *unfold("h.{0..11}.ab"), *unfold("h.{0..11}"), "x"]
    model = Model(dict.fromkeys(names, Tensor.of_bytes(b"x")))
    mnt = stfs.mount(model.write(folder / "m.safetensors"))
    share = generator.choice([0.5, 0.9, 1])
    way = generator.choice(
        [lambda name: "new." + name, lambda name: name + ".z", lambda name: "g.1" + name[2:]]
    )
    moves = {name: way(name) for name in names if generator.random() < share}
    for old, new in moves.items():
        (mnt / f"{old}.bin").rename(mnt / f"{new}.bin")
    spelled = []
    for line in folded(stfs, "status", mnt):
        if line.startswith("warning"):
            continue
        _, olds, _, news = line.split()
        for old, new in zip(unfold(olds), unfold(news), strict=True):
            if old.endswith("*"):
                rests = [name[len(old) - 1 :] for name in names if name.startswith(old[:-1])]
                spelled += [(old[:-1] + rest, new[:-1] + rest) for rest in rests]
            else:
                spelled.append((old, new))
    assert sorted(spelled) == sorted(moves.items())


def test_how_tensors_changed(stfs, mnt):
    stfs.run("cast", mnt, "f16", "*.norm.*")
    mnt.sh("""printf 1234 | dd of=embed.weight.bin conv=notrunc status=none
              echo '{"dtype": "F32", "shape": [32]}' > model.layers.0.mlp.up.weight.json
              echo '{"dtype": "I32", "shape": [8, 4]}' > model.layers.1.mlp.up.weight.json
              printf 12 | dd of=model.layers.0.norm.weight.bin conv=notrunc status=none""")
    assert sorted(folded(stfs, "status", mnt)) == [
        "modified embed.weight: values",
        "modified model.layers.0.mlp.up.weight: shape [8, 4] -> [32]",
        "modified model.layers.0.norm.weight: values, dtype F32 -> F16",
        "modified model.layers.1.mlp.up.weight: dtype F32 -> I32, with the same bytes",
        "modified model.layers.{1..11}.norm.weight: dtype F32 -> F16",
    ]
    status = mnt.status()
    piped = lines(stfs.run("status", mnt).stdout)
    assert piped[:15] == [f"modified {name}" for name in status["modified"]]
    assert "how model.layers.1.norm.weight and 10 more: dtype F32 -> F16" in piped[15:]
    changes = {change.pop("name"): change for change in status["changes"]}
    assert list(changes) == status["modified"]
    assert changes["embed.weight"] == {"values": True, "dtype": None, "shape": None}
    assert changes["model.layers.0.mlp.up.weight"]["shape"] == {"from": [8, 4], "to": [32]}
    assert changes["model.layers.2.norm.weight"]["dtype"] == {"from": "F32", "to": "F16"}


def test_commit_folds_the_edits_that_it_resumed(stfs, mnt, source):
    mnt.sh("rm *.norm.*")
    mnt.crash()
    assert folded(stfs, "commit", source) == ["removed model.layers.{0..11}.norm.weight"]


def test_saving_has_json(stfs, mnt, source, tmp_path):
    assert json.loads(mnt.commit("--json").stdout) == {"saved": None}
    mnt.sh("rm embed.*")
    assert json.loads(mnt.commit("--json").stdout) == {"saved": str(source)}
    saved = json.loads(mnt.umount("--json", "-o", "output=out").stdout)
    assert saved == {"saved": str(tmp_path / "out")}


def test_saving_in_place_has_json(stfs, source):
    mnt = stfs.mount(source, "inplace")
    mnt.sh("printf 1234 | dd of=embed.weight.bin conv=notrunc status=none")
    result = mnt.commit("--json")
    assert "in place" in result.stderr
    assert json.loads(result.stdout) == {"saved": str(source)}


def test_umount_says_what_it_discards_in_json(mnt):
    mnt.sh("rm embed.*")
    assert json.loads(mnt.umount("--json", "--discard").stdout)["restored"] == ["embed.weight"]


def test_a_star_stands_only_for_what_is_all_removed(stfs, source):
    mnt = stfs.mount(source)
    mnt.sh("rm model.layers.{1,2}.* model.layers.10.norm.*")
    assert [line for line in folded(stfs, "status", mnt) if line.startswith("removed")] == [
        "removed model.layers.{1..2}.*",
        "removed model.layers.10.norm.weight",
    ]
