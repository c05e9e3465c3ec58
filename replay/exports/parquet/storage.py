"""A folder or an S3 prefix, whose readers never see part of a file."""

import os
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import pyarrow as pa
from pyarrow import fs

from folding import layout
from folding.errors import LlmfoldError


class StorageError(LlmfoldError):
    """No other session would fare better."""


class Storage:
    def __init__(self, out: str) -> None:
        scheme, is_url, rest = out.partition("://")
        self._is_local = not is_url
        if self._is_local:
            self.shown = out
            self._files, self._root = fs.LocalFileSystem(), Path(out).expanduser().absolute().as_posix()
            return
        place, _, options = rest.partition("?")
        if scheme.lower() != "s3" or not (bucket := place.partition("/")[0]) or "@" in bucket or ":" in bucket:
            raise StorageError(
                "--out must be a folder or s3://BUCKET/PREFIX. Keys and the endpoint go in AWS_* variables."
            )
        self.shown = f"s3://{place.rstrip('/')}"
        if (
            os.environ.get("AWS_ENDPOINT_URL_S3")
            or os.environ.get("AWS_ENDPOINT_URL")
            or "endpoint_override" in options
        ):
            os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")  # a machine's role is for AWS itself
        # A delayed open sends a small file in one request, not three.
        uri = f"s3://{quote(place.rstrip('/'))}?allow_delayed_open=true"
        try:
            self._files, self._root = fs.FileSystem.from_uri(f"{uri}&{options}" if options else uri)
        except (OSError, pa.ArrowException) as error:
            raise self._failure(error) from None

    def inspect(self, path: str, read: Callable[[pa.NativeFile], str]) -> str | None:
        """None if the file is missing or unreadable, as it is for a key that may only write."""
        try:
            with self._files.open_input_file(f"{self._root}/{path}") as file:
                return read(file)
        except (OSError, pa.ArrowException):
            return None

    def replace(self, path: str, content: memoryview) -> None:
        try:
            if self._is_local:
                self._replace_file(Path(self._root, path), content)
            else:
                with self._files.open_output_stream(f"{self._root}/{path}") as stream:
                    stream.write(content)
        except (OSError, pa.ArrowException) as error:
            raise self._failure(error) from None

    def _replace_file(self, path: Path, content: memoryview) -> None:
        """Only a root that we create is private: in one that is shared, other users must write and read."""
        layout.make_output_dir(Path(self._root))
        path.parent.mkdir(parents=True, exist_ok=True)
        with layout.replacing(path, opener=None) as file:
            file.write(content)

    def _failure(self, error: Exception) -> StorageError:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        return StorageError(f"Cannot write to {self.shown}: {cause.removesuffix('.')}.")
