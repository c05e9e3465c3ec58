"""Where settings come from. Nothing heavy is imported, since every command needs the output folder."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from folding.errors import LlmfoldError
from folding.jsonvalue import Json, JsonObject, dumps, loads
from folding.layout import replace_file

CONFIG_VARIABLE = "LLMFOLD_CONFIG"
DEFAULT_PORT = 8484


def variable_for(key: str) -> str:
    """`outputDir` is set by LLMFOLD_OUTPUT_DIR."""
    return "LLMFOLD_" + re.sub("(?=[A-Z])", "_", key).upper()


def default_output_dir() -> Path:
    import platformdirs

    return platformdirs.user_data_path("llmfold", appauthor=False) / "sessions"


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    required: bool  # a file that the user named must exist

    @classmethod
    def find(cls, flag: str | Path | None = None) -> "ConfigFile":
        if named := flag or os.environ.get(CONFIG_VARIABLE):
            return cls(Path(named).expanduser().absolute(), required=True)
        import platformdirs

        return cls(platformdirs.user_config_path("llmfold", appauthor=False) / "config.json", required=False)

    def read(self) -> JsonObject:
        try:
            text = self.path.read_text("utf-8-sig")
            values = loads(text) if text.strip() else {}
        except OSError as error:
            if isinstance(error, FileNotFoundError) and not self.required:
                return {}
            raise LlmfoldError(f"Cannot read the config file {self.path}: {error.strerror}.") from None
        except UnicodeError:
            raise LlmfoldError(f"The config file {self.path} is not UTF-8 text. Save it as UTF-8.") from None
        except ValueError as error:
            raise LlmfoldError(f"The config file {self.path} is not JSON: {error}.") from None
        if not isinstance(values, dict):
            raise LlmfoldError(f"The config file {self.path} must hold a JSON object.")
        spelled: dict[str, str] = {}
        for key in values:
            if spelled.setdefault(fold_key(key), key) != key:
                raise LlmfoldError(f'The config file {self.path} has both "{spelled[fold_key(key)]}" and "{key}".')
        return values

    def get(self, key: str) -> Json:
        """The value of `key` in any spelling, or None."""
        return next((value for name, value in self.read().items() if fold_key(name) == fold_key(key)), None)

    def update(self, changes: JsonObject) -> None:
        """Atomically, keeping every other key."""
        values = self.read() if self.path.exists() else {}
        spelled = {fold_key(key): key for key in values}
        values |= {spelled.get(fold_key(key), key): value for key, value in changes.items()}
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(self.path.resolve(), dumps(values, indent=True) + b"\n")

    def output_dir(self, flag: str | Path | None = None) -> Path:
        """A flag beats the variable, which beats the file. A relative path in the file starts at the file."""
        if named := flag or os.environ.get(variable_for("outputDir")):
            return Path(named).expanduser().absolute()
        configured = self.get("outputDir")
        if configured is None:
            return default_output_dir()
        if not isinstance(configured, str) or not configured.strip() or "\0" in configured:
            raise LlmfoldError(f"outputDir in {self.path} must be a folder's path.")
        return self.path.parent / os.path.expanduser(configured)


def fold_key(key: str) -> str:
    """What a key has in common with its spellings in another case or style."""
    return re.sub("[-_ ]", "", key).lower()
