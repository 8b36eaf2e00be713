"""What the file actions return."""

from typing import Literal

from pydantic import Field

from cheetah_core import Model, Omittable

from ._params import Encoding

_IN_PLACE = "True if the old file was written over, since it could not be replaced in one step."


class PathResult(Model):
    path: str = Field(description="Absolute, with the links that were followed resolved.")


class ReadResult(PathResult):
    content: str = Field(description="The bytes that were read, in `encoding`.")
    encoding: Encoding = Field(description="As requested.")
    size: int = Field(description="How many bytes were read.")
    file_size: int = Field(description="Of the whole file, in bytes.")
    sha256: str = Field(description="Of the bytes that were read.")


class WriteResult(PathResult):
    size: int = Field(description="Of the whole file afterwards, in bytes.")
    sha256: Omittable[str] = Field(default=None, description="Of the content, unless it was appended.")
    in_place: Omittable[bool] = Field(default=None, description=_IN_PLACE)


class Entry(Model):
    name: str = Field(description="Within the folder. With a glob, a path from there.")
    type: Literal["file", "directory", "symlink", "other"] = Field(description="A link is not followed.")
    size: int = Field(description="In bytes.")
    modified: str = Field(description="An ISO 8601 time in UTC, or empty if it cannot be read.")


class ListResult(PathResult):
    mode: str = Field(description='The folder\'s, as octal text such as "0755".')
    count: int = Field(description="Of the entries on this page.")
    entries: list[Entry] = Field(description="Sorted by name.")
    has_more: bool = Field(description="Whether another page follows.")
    next_cursor: str | None = Field(description="The `cursor` for that page.")
    skipped: Omittable[list[str]] = Field(
        default=None, description="Folders that the glob could not look into."
    )


class StatResult(PathResult):
    exists: bool = Field(description="If it does not, the rest is left out.")
    type: Omittable[Literal["file", "directory", "symlink", "other"]] = Field(
        default=None, description="A link is not followed."
    )
    size: Omittable[int] = Field(default=None, description="In bytes.")
    mode: Omittable[str] = Field(default=None, description='As octal text such as "0644".')
    owner: Omittable[str] = Field(default=None, description="The user's name, or its number if it has none.")
    group: Omittable[str] = Field(default=None, description="The group's name, or its number if it has none.")
    modified: Omittable[str] = Field(default=None, description="An ISO 8601 time in UTC.")
    target: Omittable[str] = Field(default=None, description="What a link holds.")
    sha256: Omittable[str] = Field(default=None, description="A file's, if it was asked for.")


class MakeDirResult(PathResult):
    created: bool = Field(description="False if it was there, and then its mode stays.")


class MoveResult(PathResult):
    to: str = Field(description="Where it is now.")
    atomic: bool = Field(description="False if it had to be copied to another file system.")


class DeleteResult(PathResult):
    deleted: bool = Field(description="Whether it is gone, which it is if the command was applied.")


class DeleteTreeResult(DeleteResult):
    files: int = Field(description="How many were removed, counting all that is not a folder.")
    folders: int = Field(description="How many were removed.")


class CopyFailure(Model):
    name: str = Field(description="Inside `path`.")
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="For people.")


class _CopyResult(PathResult):
    size: Omittable[int] = Field(default=None, description="In bytes. With stream, of all the `files`.")
    sha256: Omittable[str] = Field(default=None, description="If it is one file.")
    listing_sha256: Omittable[str] = Field(
        default=None,
        description="If it is a folder: of what `sha256sum -z` prints for its files, in the order of their names.",
    )
    files: Omittable[int] = Field(default=None, description="With stream: how many both sides now hold.")
    moved_bytes: Omittable[int] = Field(default=None, description="With stream: the content that travelled.")
    unchanged: Omittable[int] = Field(
        default=None, description="With stream: the files that matched already."
    )
    changes: Omittable[dict[str, list[str]]] = Field(
        default=None,
        description="With stream: names inside `path`, under `sent`, `created`, `updated`, `adjusted` or `deleted`.",
    )
    failures: Omittable[list[CopyFailure]] = Field(
        default=None, description="With stream: what was not copied."
    )


class SendResult(_CopyResult):
    mode: Omittable[str] = Field(default=None, description='Without stream: octal text such as "0644".')


class ReceiveResult(_CopyResult):
    in_place: Omittable[bool] = Field(default=None, description=_IN_PLACE)
