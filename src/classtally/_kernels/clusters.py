"""The bucket of each cluster's key."""

from classtally._kernels.reading import read
from classtally._kernels.records import BLOCK, BUCKET_BITS, Bytes, Column
from classtally._kernels.runtime.language import i64, kernel, part, stack, u64

_GOLDEN = u64(0x9E3779B97F4A7C15)  # Fibonacci hashing, which spreads successive ids evenly


@kernel
def hash_clusters(keys: Column, buckets: Bytes) -> int:
    block = stack(i64, BLOCK)
    for start in range(0, len(buckets), BLOCK):
        found = part(buckets, start, min(BLOCK, len(buckets) - start))
        read(keys, start, len(found), len(buckets), block)
        for i in range(len(found)):
            found[i] = u64(block[i]) * _GOLDEN >> u64(64 - BUCKET_BITS)
    return 0
