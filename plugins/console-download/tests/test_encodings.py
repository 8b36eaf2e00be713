"""A compressed response is saved as a browser saves it."""

import gzip
import hashlib
import random
import zlib

import brotli
import pytest

from cheetah_console_download import _saving
from cheetah_console_download._decoding import Decoder, zstd

CSV = b"".join(b"%d,%d\n" % (n, random.Random(n % 50).getrandbits(30)) for n in range(40_000))
PACKERS = [
    ("gzip", gzip.compress),
    ("X-GZIP", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("br", lambda data: brotli.compress(data, quality=4)),
    ("zstd", zstd.compress),
    ("zstd", lambda data: zstd.compress(data[:9]) + zstd.compress(data[9:])),
    ("gzip, identity, zstd", lambda data: zstd.compress(gzip.compress(data))),
]
PLAIN = b"a,b\n" * 100
ONCE = gzip.compress(PLAIN)


@pytest.mark.parametrize(("label", "pack"), PACKERS)
async def test_limits_and_digests_are_of_the_decoded_file(site, download, saved, label, pack):
    url, digest = site.add("/a.csv", pack(CSV), content_encoding=label), hashlib.sha256(CSV).hexdigest()
    result = await download(url=url, sha256=digest, max_bytes=len(CSV))
    (item,) = result.payload["items"]
    assert (item["size"], item["content_encoding"], result.progress[0]["total"]) == (len(CSV), None, None)
    cut = site.add("/b.csv", pack(CSV)[:-1], content_encoding=label)
    results = [await download(url=url, max_bytes=len(CSV) - 1), await download(url=cut)]
    assert [result.payload["items"][0]["error_code"] for result in results] == ["too_large", "incomplete"]
    assert saved() == {"a.csv": CSV}


@pytest.mark.parametrize(("label", "pack"), PACKERS)
def test_decoding_takes_any_chunks_and_gives_small_pieces(label, pack):
    decoder = Decoder({"content-encoding": label}, "a", "a")
    pieces = [piece for byte in pack(PLAIN) for piece in decoder.feed(bytes([byte]))]
    assert b"".join(pieces) + decoder.finish() == PLAIN
    decoder = Decoder({"content-encoding": label}, "a", "a")
    sizes = [len(piece) for piece in decoder.feed(pack(bytes(8 << 20)))]
    assert (sum(sizes), max(sizes) <= 1 << 20, decoder.finish()) == (8 << 20, True, b"")


@pytest.mark.parametrize(
    ("path", "filename", "headers", "body", "expected", "left"),
    [
        ("/a.tar.gz", None, {}, ONCE, ONCE, "gzip"),
        ("/a.TGZ", "pkg-1.2", {}, ONCE, ONCE, "gzip"),
        ("/a", "a.tgz", {}, ONCE, ONCE, "gzip"),
        ("/a", None, {"content_disposition": "attachment; filename=a.tar.gz"}, ONCE, ONCE, "gzip"),
        ("/a", None, {"content_type": "application/x-gzip"}, ONCE, ONCE, "gzip"),
        ("/a.gz", None, {}, gzip.compress(b"", mtime=0), gzip.compress(b"", mtime=0), "gzip"),
        ("/a.tar.gz", None, {}, gzip.compress(ONCE), ONCE, None),
        ("/a.tar.gz", None, {"content_encoding": "br"}, brotli.compress(ONCE), ONCE, None),
        ("/a.zst", None, {"content_encoding": "zstd"}, zstd.compress(PLAIN), zstd.compress(PLAIN), "zstd"),
        ("/a.csv.gz", "b.csv", {}, ONCE, PLAIN, None),
        ("/a.csv", None, {"content_type": "application/gzip"}, ONCE, PLAIN, None),
        ("/a.csv", None, {}, ONCE + bytes(9), PLAIN, None),
        ("/a.csv", None, {}, b"", b"", None),
        ("/a.csv", None, {"content_encoding": "UTF-8"}, PLAIN, PLAIN, "UTF-8"),
    ],
    ids=lambda value: len(value) if isinstance(value, bytes) else None,
)
async def test_an_archive_stays_one(site, download, saved, path, filename, headers, body, expected, left):
    url = site.add(path, body, **{"content_encoding": "gzip", **headers})
    result = await download(url=url, filename=filename)
    assert (list(saved().values()), result.payload["items"][0]["content_encoding"]) == ([expected], left)


@pytest.mark.parametrize(
    ("label", "body"),
    [
        ("gzip", PLAIN),
        ("gzip", ONCE[:-8] + bytes(8)),
        ("br", b"\xff" * 9),
        ("zstd", PLAIN),
        ("gzip," * 5, b""),
    ],
    ids=len,
)
async def test_a_body_that_is_not_what_its_label_says_is_not_saved(site, download, saved, label, body):
    result = await download(url=site.add("/a", body, content_encoding=label))
    assert (result.payload["items"][0]["error_code"], saved()) == ("bad_encoding", {})


async def test_a_bomb_is_refused_unless_the_caller_expects_its_size(site, download, saved, monkeypatch):
    monkeypatch.setattr(_saving, "FREE_EXPANSION_BYTES", 100_000)
    bomb = site.add("/bomb", gzip.compress(bytes(5_000_000)), content_encoding="gzip")
    result = await download(urls=[bomb, site.add("/a", gzip.compress(CSV), content_encoding="gzip")])
    assert "give max_bytes" in result.payload["items"][0]["error"]
    assert saved() == {"a": CSV}
    assert (await download(url=bomb, max_bytes=5_000_000)).payload["total_size"] == 5_000_000
