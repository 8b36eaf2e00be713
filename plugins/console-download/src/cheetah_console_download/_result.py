"""What ``download_files`` returns when the agent fetches the files itself."""

from pydantic import Field

from cheetah_core.support.downloads import DownloadItem, DownloadResult


class FetchedItem(DownloadItem):
    # Not `Omittable`: a file that failed has neither, and one that was saved may have null.
    content_type: str | None = Field(
        default=None, exclude_if=lambda value: value is None, description="The server's, if it was saved."
    )
    content_encoding: str | None = Field(
        default=None,
        exclude_if=lambda value: value is None,
        description="The server's label, if the file was saved as it was sent.",
    )


class FetchResult(DownloadResult):
    items: list[FetchedItem] = Field(description="One for each file, in the order asked.")
