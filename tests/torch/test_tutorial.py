"""The tutorial runs as printed."""

from support import hub, transcripts


def test_tutorial(stfs, folder):
    hub.own_snapshot(stfs, "distilbert/distilgpt2", "model.safetensors")
    transcripts.assert_runs_as_printed(stfs, folder, "docs/tutorial.md")
    assert (folder / "small/model.safetensors").exists()
