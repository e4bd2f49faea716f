"""Prefect's settings, which it reads once, when it is imported."""

import logging
import os
import tomllib
from pathlib import Path

from dynacam.pipeline.models.downloads import cache_dir

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}


def _user_has_server() -> bool:
    """Look for a server in the environment, and in the active profile, where `prefect config set` puts it."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    file = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml"))
    stored = tomllib.loads(file.read_text(encoding="utf-8")) if file.exists() else {}
    profile = stored.get("profiles", {}).get(os.environ.get("PREFECT_PROFILE", stored.get("active")), {})
    return bool(os.environ.get("PREFECT_API_URL") or profile.get("PREFECT_API_URL"))


def configure_prefect() -> None:
    """Turn telemetry off. Unless the user has a server, also keep Prefect quiet and out of their own Prefect folder."""
    os.environ.update(NO_TELEMETRY)
    if not _user_has_server():
        home = cache_dir() / "prefect"
        home.mkdir(parents=True, exist_ok=True)
        # The temporary server is on this machine, whatever proxy is set.
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
        os.environ.update(
            no_proxy=",".join(dict.fromkeys(filter(None, [*direct.split(","), "127.0.0.1"]))),
            PREFECT_HOME=str(home),
            PREFECT_SERVER_LOGGING_LEVEL="CRITICAL",
            PREFECT_LOGGING_LEVEL="CRITICAL",
            PREFECT_LOGGING_INTERNAL_LEVEL="CRITICAL",
            PREFECT_LOGGING_TO_API_ENABLED="false",
        )


def quieten_prefect() -> None:
    """Keep Prefect's logs off the terminal, where DynaCam reports failures itself. The server still gets them."""
    for handler in [*logging.getLogger().handlers, *logging.getLogger("prefect").handlers]:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
