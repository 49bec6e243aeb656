"""Where Unity and Unreal keep a project's name, its plugins and its Tryll settings."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tryll_capture.project.engine_files import ini_values, is_on, json_string, yaml_scalars
from tryll_protocol.agent_log.model import Exporter
from tryll_protocol.errors import FormatError

PACKAGE = "com.tryll.client"
CAPTURE_PACKAGE = "com.tryll-capture.unity"
UNITY_SETTINGS = "Assets/Resources/TryllRuntimeSettings.asset"
UNREAL_SETTINGS = "Config/DefaultGame.ini"
UNREAL_SECTION = "/Script/TryllClient.TryllRuntimeSettings"

Host = Literal["unity", "unreal"]

_SIGNS: dict[Host, tuple[str, ...]] = {
    "unreal": ("*.uproject", "Plugins/TryllClient"),
    "unity": (
        "ProjectSettings/ProjectVersion.txt",
        "ProjectSettings/ProjectSettings.asset",
        "Packages/manifest.json",
        f"Packages/{PACKAGE}",
        f"Library/PackageCache/{PACKAGE}*",
    ),
}
_USUAL_PLACES = {
    "unreal": "Plugins/TryllClient",
    "unity": f"Packages/{PACKAGE} or Library/PackageCache (open the project once to fill it)",
}


class ClientSettings(Struct, frozen=True):
    """Where the project's client connects, with Tryll's defaults."""

    file: Path
    host: str = "127.0.0.1"
    port: int = 9100
    auto_launch: bool = True
    model_guard: bool = False


class Project(Struct, frozen=True):
    root: Path
    host: Host

    def plugin(self) -> Path:
        """Raises FormatError."""
        candidates = _PLUGINS[self.host](self.root)
        with suppress(OSError, ValueError, StopIteration):
            return next(folder for folder in candidates if folder.is_dir())
        raise FormatError(
            f"{self.root}: this {self.host.title()} project has no Tryll plugin in"
            f" {_USUAL_PLACES[self.host]}; if it is elsewhere, give its folder as --schema"
        )

    def has_plugin(self) -> bool:
        with suppress(FormatError):
            return bool(self.plugin())
        return False

    def has_capture_package(self) -> bool:
        """Whether our own Unity package is embedded, or is named in the manifest."""
        packages = self.root / "Packages"
        is_embedded = (packages / CAPTURE_PACKAGE / "package.json").is_file()
        return is_embedded or self.manifest_entry(CAPTURE_PACKAGE) != ""

    def manifest_entry(self, package: str) -> str:
        return json_string(self.root / "Packages/manifest.json", "dependencies", package)

    def exporter(self) -> Exporter:
        plugin_version = ""
        if self.host == "unity":
            folder = self.root / "ProjectSettings"
            version = yaml_scalars(folder / "ProjectVersion.txt").get("m_EditorVersion", "")
            name = yaml_scalars(folder / "ProjectSettings.asset").get("productName")
            with suppress(FormatError):
                plugin_version = json_string(self.plugin() / "package.json", "version")
        else:
            descriptor = min(self.root.glob("*.uproject"), default=None)
            version = json_string(descriptor, "EngineAssociation") if descriptor else ""
            name = descriptor.stem if descriptor else ""
            with suppress(FormatError):
                plugin_version = json_string(self.plugin() / "TryllClient.uplugin", "VersionName")
        return Exporter(self.host, version, plugin_version, name or self.root.name)

    @property
    def settings_file(self) -> Path:
        return self.root / (UNITY_SETTINGS if self.host == "unity" else UNREAL_SETTINGS)

    def tryll_settings(self) -> dict[str, str]:
        """As the file spells them, by their keys in lower case."""
        file = self.settings_file
        given = yaml_scalars(file) if self.host == "unity" else ini_values(file, UNREAL_SECTION)
        return {key.lower(): value for key, value in given.items()}

    def client_settings(self) -> ClientSettings:
        """Raises FormatError."""
        unity, file, values = self.host == "unity", self.settings_file, self.tryll_settings()
        port = values.get("serverport", "9100")
        if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 0xFFFF:
            raise FormatError(f"{file}: ServerPort is {port!r}; set it to the relay's port")
        auto_launch = is_on(values.get("autolaunchserver" if unity else "bautolaunchserver"))
        if not unity:
            return ClientSettings(file, port=int(port), auto_launch=auto_launch)
        host = values.get("serverhost") or "127.0.0.1"
        guard = is_on(values.get("enableplaymodemodelguard"))
        return ClientSettings(file, host, int(port), auto_launch, guard)


def project_at(folder: Path) -> Project | None:
    with suppress(OSError):
        for host, signs in _SIGNS.items():
            if any(next(folder.glob(sign), None) for sign in signs):
                return Project(folder, host)
    return None


def project_around(folder: Path) -> Project | None:
    """The project that `folder` is, or is inside."""
    return next(filter(None, map(project_at, (folder, *folder.parents))), None)


def find_project(path: Path, cure: str = "give a plugin's own folder as --schema") -> Project:
    """As `project_around`, for a path that a user gave. Raises FormatError."""
    path = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111 (it never raises)
    if not os.path.exists(path):  # noqa: PTH110 (nor does this)
        raise FormatError(f"{path}: no such folder; give a Unity or Unreal project's")
    if project := project_around(path):
        return project
    raise FormatError(
        f"{path}: not a Unity project (no ProjectSettings/ProjectVersion.txt or"
        f" Packages/manifest.json) or an Unreal one (no .uproject), nor inside one; {cure}"
    )


def _unity_plugins(root: Path) -> Iterator[Path]:
    """In Unity's order of precedence: embedded, on disk, then downloaded."""
    packages = root / "Packages"
    yield packages / PACKAGE
    for descriptor in packages.glob("*/package.json"):
        if json_string(descriptor, "name") == PACKAGE:
            yield descriptor.parent
    wanted = json_string(packages / "manifest.json", "dependencies", PACKAGE)
    if wanted.startswith("file:"):
        yield packages / wanted.removeprefix("file:")
    # An upgrade can leave the older download behind.
    cached = list((root / "Library/PackageCache").glob(f"{PACKAGE}@*"))
    commit = json_string(packages / "packages-lock.json", "dependencies", PACKAGE, "hash") or wanted
    yield from (path for path in cached if commit.startswith(path.name.partition("@")[2]))
    yield from sorted(cached, key=lambda path: path.stat().st_mtime, reverse=True)
    yield root / "Library/PackageCache" / PACKAGE


def _unreal_plugins(root: Path) -> Iterator[Path]:
    yield root / "Plugins/TryllClient"
    for depth in ("*", "*/*"):
        yield from (path.parent for path in root.glob(f"Plugins/{depth}/TryllClient.uplugin"))
    yield from root.glob("Plugins/*/TryllClient")


_PLUGINS: dict[Host, Callable[[Path], Iterator[Path]]] = {
    "unity": _unity_plugins,
    "unreal": _unreal_plugins,
}
