"""The rows of the table, in order. Each function's docstring is printed as its description."""

from collections.abc import Callable, Iterator

from ..bench import Bench
from ..figures import Figure
from . import (
    commits,
    computed,
    extraction,
    gguf_edits,
    listing,
    merges,
    models,
    numeric,
    parts,
    quantised,
    reads,
    scaling,
    slices,
    to_gguf,
    tools,
    writes,
)

ROWS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "stream": reads.stream,
    "cold": reads.cold,
    "small-reads": reads.small_reads,
    "mapped": reads.mapped,
    "tools": tools.tools,
    "overwrite": writes.overwrite,
    "mount": listing.mount,
    "list": listing.first_listing,
    "ls": listing.ls,
    "commit": commits.commit,
    "inplace": commits.in_place,
    "clone": commits.clone,
    "chat-template": gguf_edits.chat_template,
    "load": models.load,
    "load-edited": models.load_edited,
    "read-computed": computed.read_computed,
    "stats": numeric.stats,
    "diff": numeric.diff,
    "cast": numeric.cast,
    "row": slices.row,
    "surgery": slices.surgery,
    "parts": parts.staging,
    "convert": models.convert,
    "convert-gguf": to_gguf.convert_to_gguf,
    "dequantize": quantised.dequantize,
    "merge": merges.merge,
    "merge-read": merges.read_merged,
    "merge-tenfold": merges.tenfold,
    "extract": extraction.extract,
    "tenfold": scaling.tenfold,
    "tenfold-commands": scaling.tenfold_commands,
}
