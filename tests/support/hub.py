"""Downloaded models, in a Hugging Face cache that belongs to one test."""

import shutil
from pathlib import Path


def own_snapshot(stfs, model, *names):
    """A model takes one writer at a time, so parallel tests cannot edit it in the shared cache."""
    # Imported here because it is slow, and most runs download nothing.
    from huggingface_hub import hf_hub_download

    cache = stfs.root / "hub"
    stfs.environment["HF_HUB_CACHE"] = str(cache)
    repository = cache / f"models--{model.replace('/', '--')}"
    downloads = [Path(hf_hub_download(model, name)) for name in names]
    revision = downloads[0].parent.name
    snapshot = repository / "snapshots" / revision
    for folder in (snapshot, repository / "blobs", repository / "refs"):
        folder.mkdir(parents=True)
    (repository / "refs/main").write_text(revision)
    for download in downloads:
        link = snapshot / download.name
        link.symlink_to(download.readlink())
        shutil.copyfile(download, link.resolve())
    return snapshot
