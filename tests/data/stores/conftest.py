import posixpath
from typing import NamedTuple

import pytest

from light.data.stores import File, filesystem


class Folder(NamedTuple):
    url: str

    def write(self, name, data):
        url = f"{self.url}/{name}"
        files, path = filesystem(url)
        files.create_dir(posixpath.dirname(path))
        with files.open_output_stream(path, compression=None) as stream:
            stream.write(data)
        return File(url, len(data))


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return Folder(str(tmp_path_factory.mktemp("store")))
