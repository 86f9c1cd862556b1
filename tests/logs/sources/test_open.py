"""Compressed files, and what is called damage."""

import gzip

import pytest

import classtally as ct
from tests.cli.running import report

LOG = b"label,pred\n" + b"a,a\na,b\n" * 100


def test_gzip_may_be_padded_with_zeros_and_have_several_members(write):
    padded = gzip.compress(LOG) + bytes(700) + gzip.compress(b"a,a\n") + bytes(512)
    assert ct.score_files(write(padded, "log.csv.gz")).result().n == 201


@pytest.mark.parametrize("cut", [1, 8, 20])
def test_cut_gzip_is_damaged(write, cut):
    with pytest.raises(ct.ClasstallyError, match="cut short or damaged"):
        ct.score_files(write(gzip.compress(LOG)[:-cut], "log.csv.gz"))


def test_a_long_zstd_window_is_not_called_damage(write):
    zstandard = pytest.importorskip("zstandard")

    def compressed(window_log):
        parameters = zstandard.ZstdCompressionParameters(window_log=window_log)
        compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
        return compressor.compress(LOG) + compressor.flush()

    assert ct.score_files(write(compressed(27), "log.csv.zst")).result().n == 200
    with pytest.raises(ct.ClasstallyError, match="zstd -dc --long=31"):
        ct.score_files(write(compressed(28), "log.csv.zst"))
    piped = zstandard.ZstdDecompressor(max_window_size=2**31).decompressobj().decompress(compressed(28))
    assert report("score", "-", stdin=piped)["n"] == 200
