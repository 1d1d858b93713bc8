"""Files on local disk, HDFS, S3 and GCS. Imports no TensorFlow."""

from light.data.stores.files import File, ShortFileError, open_file
from light.data.stores.listing import Files, list_files
from light.data.stores.remote import request_size
from light.data.stores.urls import AnyPath, filesystem

__all__ = [
    "AnyPath",
    "File",
    "Files",
    "ShortFileError",
    "filesystem",
    "list_files",
    "open_file",
    "request_size",
]
