"""`Files` keeps every path inside the roots, and `StagedFile` publishes whole files only."""

import os
import random
from contextlib import contextmanager
from pathlib import Path

import pytest

from cheetah_core import ActionError, Files, PolicyDenied, path_from_text, path_to_text


@pytest.fixture
def root(tmp_path):
    (tmp_path / "R/sub").mkdir(parents=True)
    (tmp_path / "R/sub/secret").write_text("harmless")
    (tmp_path / "R2").mkdir()
    (tmp_path / "R2/secret").write_text("secret")
    (tmp_path / "R/out").symlink_to("../R2")
    (tmp_path / "R/dangling").symlink_to("../R2/new")
    (tmp_path / "R/loop").symlink_to("loop")
    yield tmp_path / "R"
    assert {path.name: path.read_text() for path in (tmp_path / "R2").iterdir()} == {"secret": "secret"}


@pytest.fixture
def files(root):
    return Files(root, [root])


@contextmanager
def denied(rule):
    with pytest.raises(PolicyDenied) as caught:
        yield
    assert caught.value.details["rule"] == rule


@pytest.mark.parametrize(
    "path", ["..", "../R2/secret", "out/secret", "out/new/a", "out/../x", "dangling", "loop/../out/secret"]
)
def test_a_path_is_judged_by_where_it_leads(files, path):
    for use in (files.resolve, files.open, files.stage, lambda path: files.open(path, "w")):
        with denied("policy.roots"):
            use(path)
    with denied("policy.roots"), files.open_dir(path):
        pass


def test_a_denial_does_not_say_where_a_link_leads(files):
    with pytest.raises(PolicyDenied) as caught:
        files.resolve("out/secret")
    assert "R2" not in caught.value.message


def test_with_no_roots_nothing_opens(root):
    with denied("policy.roots"):
        Files(root).open("sub/secret")


def test_a_root_may_be_relative_or_a_link(root):
    files = Files(root, [Path("out")])
    with files.open(root.parent / "R2/secret", "r") as file:
        assert file.read() == "secret"
    with denied("policy.roots"):
        files.resolve("sub")


def test_the_innermost_root_decides_and_read_only_wins_a_tie(root):
    files = Files(root, [root, root / "sub", root / "sub/inbox"], [root / "sub"])
    assert files.resolve("sub/inbox/a", write=True) == str(root / "sub/inbox/a")
    assert files.resolve("sub/secret") == str(root / "sub/secret")
    for mode in ("w", "a", "x", "r+"):
        with denied("policy.read_only_roots"):
            files.open("sub/secret", mode)


def test_no_folder_is_made_outside_the_roots(root):
    with denied("policy.roots"):
        Files(root, [root / "absent/inner"]).stage("absent/inner/a")
    assert not (root / "absent").exists()


@pytest.mark.parametrize(("swapped", "target"), [("sub", "../R2"), ("sub/secret", "../../R2/secret")])
@pytest.mark.parametrize("mode", ["r", "w"])
def test_a_link_swapped_in_after_the_judgement_leads_nowhere(root, swapped, target, mode):
    class Raced(Files):
        def resolve(self, path, **options):
            real = super().resolve(path, **options)
            (root / swapped).rename(root / "moved")
            (root / swapped).symlink_to(target)
            return real

    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        Raced(root, [root]).open("sub/secret", mode)


def test_the_agents_own_files_are_closed_even_inside_a_root(root):
    (root / "alias").symlink_to("sub")
    files = Files(root, [Path("/")], protected=[root / "sub", root / "agent.toml"])
    for path in (
        "sub",
        "sub/secret",
        "alias/new",
        "agent.toml",
        "/proc/self/environ",
        "/proc/thread-self/mem",
    ):
        with denied("protected"):
            files.resolve(path)
    assert files.resolve("sub2") == str(root / "sub2")


def test_links_that_lead_to_the_configuration_cannot_be_replaced(root):
    (root / "current").symlink_to("release")
    (root / "release").symlink_to("sub")
    files = Files(root, [root], protected=[root / "current/agent.toml"])
    for link in ("current", "release"):
        with denied("protected"):
            files.resolve(link, write=True, follow=False)
    assert files.resolve("current/other", write=True) == str(root / "sub/other")


@pytest.mark.parametrize("path", ["a\0b", "a/" * 3000], ids=["nul", "long"])
def test_an_impossible_path_is_an_invalid_param(files, path):
    with pytest.raises(ActionError) as caught:
        files.resolve(path)
    assert caught.value.code == "invalid_param"


def test_a_device_is_not_opened(root):
    with pytest.raises(ActionError, match="not a regular file"):
        Files(root, [Path("/dev")]).open("/dev/null")


def test_publishing_without_overwrite_can_try_another_name(root):
    with Files(root, [root], protected=[root / "sub/agent.toml"]).stage("sub/secret") as staged:
        staged.write(b"new")
        with pytest.raises(FileExistsError):
            staged.publish(overwrite=False)
        with pytest.raises(ValueError, match="not a file name"):
            staged.publish(name="../a")
        with denied("protected"):
            staged.publish(name="agent.toml")
        assert staged.publish(name="other", overwrite=False) == str(root / "sub/other")
    assert {p.name: p.read_text() for p in (root / "sub").iterdir()} == {"secret": "harmless", "other": "new"}


def test_any_name_survives_as_text():
    choose = random.Random(0)
    pieces = [
        b"a",
        b"\xff",
        b"\xc3",
        b"\xa9",
        b"\xf4\x8f",
        b"\xbb\xbf",
        "\U0010fe80".encode(),
        b"\xed\xb2\x80",
    ]
    for _ in range(2000):
        name = b"".join(choose.choices(pieces, k=5))
        text = path_to_text(os.fsdecode(name))
        assert os.fsencode(path_from_text(text.encode().decode())) == name
