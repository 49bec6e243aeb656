"""A project's own Tryll server, and the flags with which its editor would start it."""

import os
from pathlib import Path

from tryll_capture.project.editors import Project
from tryll_protocol.errors import TryllError

AUTO = "auto"
"""The value of `--launch` that asks for this server."""

_PROGRAM = "tryll_server.exe"


def find_server(project: Project) -> Path:
    """Raises TryllError."""
    plugin = project.plugin()
    if project.host == "unreal":
        variants = dict.fromkeys((project.tryll_settings().get("serverbuildvariant"), "Default"))
        folders = [plugin / "Binaries/ThirdParty/TryllServer" / name for name in variants if name]
        cure = "install the plugin's release, which has the server"
    else:
        folders = [*_unity_downloads(project), plugin / ".Server/Default"]
        cure = "press Play once in Unity, so that Tryll installs it"
    for folder in folders:
        if (folder / _PROGRAM).is_file():
            return folder / _PROGRAM
    places = " or ".join(map(str, folders))
    raise TryllError(f"the project's server is missing: there is no {_PROGRAM} in {places}; {cure}")


def server_command(project: Project, port: int) -> list[str]:
    """The program and its arguments. It has no idle time-out, so it lives as long as we do."""
    settings = project.tryll_settings()
    if "\N{REPLACEMENT CHARACTER}" in "".join(settings.values()):
        raise TryllError(
            f"{project.settings_file} has a setting that is not UTF-8; save it as such"
        )

    def path_of(key: str, default: str = "") -> Path | None:
        spelled = settings.get(key) or default
        return (
            Path(os.path.normpath(project.root / spelled.replace("\\", "/"))) if spelled else None
        )

    catalog, catalogs = path_of("usermodelscatalogpath"), project.root / "Tryll/models.d"
    is_auto = settings.get("llamacppbackend", "").lower().endswith(("1", "auto"))
    flags = {
        "--port": port,
        "--mode": "client-dev",
        "--project-name": settings.get("gamename") or project.exporter().project_name,
        "--project-dir": project.root,
        "--storage-root": path_of("storagedatafolder", "TryllStorage"),
        "--save-root": path_of("savedatafolder"),
        "--user-models-path": catalog if catalog and catalog.is_file() else None,
        "--user-models-dir": catalogs if catalogs.is_dir() else None,
        "--llama-backend": "auto" if is_auto else "vulkan",
        "--telemetry-level": "basic",  # The least that an editor sends.
        "--project-id": settings.get("projectid"),
    }
    arguments = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    return [str(find_server(project)), *arguments, "--allow-absolute-save-paths"]


def _unity_downloads(project: Project) -> list[Path]:
    """Only the package's own version will do, since its client refuses any other protocol."""
    local = os.environ.get("LOCALAPPDATA") or Path.home() / "AppData/Local"
    version = project.exporter().plugin_version or "<version>"
    return [Path(local, "Tryll/server", version, edition) for edition in ("full", "lite")]
