"""This module sorts texts by their bytes, with NumPy.

Arrow's own sort is several times slower, and polars' would hang in a forked process.
"""

import numpy as np

from frame_metrics._typing import Array


def text_order(offsets: Array, content: Array) -> Array:
    """Returns the positions that sort texts. Text `i` is `content[offsets[i] : offsets[i + 1]]`.

    Each round sorts the texts that are still tied, by their rank so far and their next few bytes.
    """
    padded = np.concatenate([content[: offsets[-1]], np.zeros(8, np.uint8)])
    words = np.ndarray(len(padded) - 7, ">u8", padded, strides=(1,))
    order, depth = np.arange(len(offsets) - 1), 0
    if len(order):  # Ids often share a prefix, which would cost a round.
        heads = words[offsets[:-1]]
        depth = min(
            (64 - int(heads.min() ^ heads.max()).bit_length()) // 8, int(np.diff(offsets).min())
        )
    tied, ranks = order.copy(), np.zeros(len(order), np.uint64)
    while len(tied):
        texts, width = order[tied], (64 - int(ranks[-1]).bit_length()) // 8
        starts, ends = offsets[texts] + depth, offsets[texts + 1]
        if (starts >= ends).all():  # They differ only in how many zero bytes they end with.
            order[tied] = texts[np.lexsort((ends - starts, ranks))]
            break
        beyond = (8 * (width - (ends - starts).clip(0, width))).astype(np.uint64)
        keys = words[np.minimum(starts, ends)] >> np.uint64(64 - 8 * width) >> beyond << beyond
        keys |= ranks << np.uint64(8 * width)
        by_key = keys.argsort()
        order[tied], keys = texts[by_key], keys[by_key]
        repeats = np.append(False, keys[1:] == keys[:-1])
        is_tied = repeats | np.roll(repeats, -1)
        tied, ranks = tied[is_tied], (~repeats[is_tied]).cumsum(dtype=np.uint64)
        depth += width
    return order
