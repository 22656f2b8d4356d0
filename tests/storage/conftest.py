import threading

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem


@pytest.fixture
def bucket():
    """The file system of `bucket://`: in memory, with a list of its requests, which can fail."""

    class Bucket(MemoryFileSystem):
        protocol = "bucket"
        store, pseudo_dirs = {}, [""]
        requests, _inside = [], threading.local()

        @staticmethod
        def before(request, path, options):
            """Tests replace it."""

        @classmethod
        def _strip_protocol(cls, path):
            path = str(path).removeprefix("bucket://").rpartition("@")[2]
            return super()._strip_protocol(path)

    def counted(name):
        def request(self, path, *args, **kwargs):
            if is_outermost := not getattr(self._inside, "request", False):
                self.requests.append(name)
                Bucket.before(name, path, self.storage_options)
            self._inside.request = True
            try:
                return getattr(MemoryFileSystem, name)(self, path, *args, **kwargs)
            finally:
                self._inside.request = not is_outermost

        return request

    for name in ("ls", "info", "cat_file", "pipe_file", "open"):
        setattr(Bucket, name, counted(name))
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    return Bucket
