"""The folder that `prepare` fills and `run` times from. It works wherever it is copied."""

from dataclasses import dataclass
from pathlib import Path

# In place of a driver's name: the applications that hold no binary.
NO_DRIVER = "none"


@dataclass(frozen=True)
class Kit:
    root: Path

    def tool(self, name: str) -> Path:
        return self.root / "bin" / name

    def app(self, driver: str, set_name: str, profile: str = "release") -> Path:
        return self.root / "apps" / driver / f"{set_name}-{profile}"

    def crate(self, set_name: str) -> Path:
        return self.root / "sets" / set_name

    def wheels(self, python_version: str) -> Path:
        return self.root / "wheels" / python_version

    @property
    def libraries(self) -> Path:
        return self.root / "lib"

    @property
    def layer(self) -> Path:
        return self.libraries / "liblayer.so"

    @property
    def versions(self) -> Path:
        return self.root / "versions.json"
