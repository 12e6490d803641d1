"""The paper's three real streams, in file order."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import numpy as np

from brstudy.errors import DataUnavailable
from brstudy.schema import Array, Schema
from brstudy.streams.base import BLOCK, Stream
from brstudy.streams.downloads import PublicFile, mnist_file, multiflow_file
from brstudy.support.fingerprint import digest


class PublicStream(Stream):
    """Known by its checksums, so stored runs are recognised even without the files."""

    recorded = True
    files: ClassVar[list[PublicFile]]
    unit = 1.0
    _data: tuple[Array, Array] | None = None

    @property
    def content(self) -> str:
        return digest([file.sha256 for file in self.files])

    def load(self) -> None:
        if self._data is not None:
            return
        try:
            with ThreadPoolExecutor(len(self.files)) as pool:
                self._data = self._parse(list(pool.map(PublicFile.read, self.files)))
        except DataUnavailable as error:
            names = ", ".join(file.name for file in self.files)
            raise DataUnavailable(
                f"{error} Fetch {names} from {self.files[0].site}/ into a folder "
                "and set BRSTUDY_DATA_DIR to it."
            ) from None

    def blocks(self, seed: int) -> Iterator[tuple[Array, Array]]:
        self.load()
        assert self._data is not None
        X, y = self._data
        for start in range(0, len(y), BLOCK):
            yield X[start : start + BLOCK] / self.unit, y[start : start + BLOCK].astype(np.int64)

    def _parse(self, contents: list[bytes]) -> tuple[Array, Array]:
        table = np.loadtxt(io.BytesIO(contents[0]), delimiter=",", skiprows=1)
        return np.ascontiguousarray(table[:, :-1]), table[:, -1].astype(np.uint8)


class Electricity(PublicStream):
    """Harries 1999: price movements on the New South Wales electricity market."""

    n_samples = 45_312
    schema = Schema(6, 2)
    files: ClassVar = [
        multiflow_file(
            "elec.csv", sha256="cdf901433885f29eca6911f70c0eeafb50d90596c879c30c5b99f5a2e8e734ff"
        )
    ]


class Weather(PublicStream):
    """Elwell and Polikar 2011: daily rain at the NOAA station in Bellevue, Nebraska."""

    n_samples = 18_159
    schema = Schema(8, 2)
    files: ClassVar = [
        multiflow_file(
            "weather.csv", sha256="3c38f05bdc5c4cb115f122414c66976e3662c875d96d7199d9e47fc46aff150e"
        )
    ]


_MNIST_CHECKSUMS = {
    "train-images-idx3": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "t10k-images-idx3": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "train-labels-idx1": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-labels-idx1": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}


class MNIST(PublicStream):
    """LeCun et al. 1998: the 60,000 training digits, then the 10,000 test digits."""

    n_samples = 70_000
    schema = Schema(784, 10, prescaled=True)
    unit = 255.0
    files: ClassVar = [
        mnist_file(f"{name}-ubyte.gz", sha256=checksum)
        for name, checksum in _MNIST_CHECKSUMS.items()
    ]

    def _parse(self, contents: list[bytes]) -> tuple[Array, Array]:
        images = [np.frombuffer(part, np.uint8, offset=16) for part in contents[:2]]
        labels = [np.frombuffer(part, np.uint8, offset=8) for part in contents[2:]]
        return np.concatenate(images).reshape(-1, 784), np.concatenate(labels)
