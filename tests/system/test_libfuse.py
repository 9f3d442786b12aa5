"""Faults of particular libfuse builds. `scripts/test-builds` is what meets them."""


def test_asking_for_the_birth_time_is_answered(mnt):
    assert mnt.sh("stat --cached=never --format='%s %W' step.bin") == "8 0\n"
