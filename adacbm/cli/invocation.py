"""Commands as this user can type them, whether or not their environment is activated."""

import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

from adacbm.files import shown


def program(name: str) -> str:
    """One that is installed beside this Python."""
    ours = shutil.which(name, path=sysconfig.get_path("scripts"))
    on_path = shutil.which(name)
    if ours is None or (on_path and Path(on_path).parent == Path(ours).parent):
        return name
    return shlex.quote(shown(Path(ours)))


def typed_command() -> str:
    """Without `--force`, which would undo what it is to resume."""
    script, *arguments = (word for word in sys.argv if word != "--force")
    if Path(script).suffix == ".py" and Path(script).name != "__main__.py":
        return f"{program('python')} {shlex.join([script, *arguments])}"
    return f"{program('adacbm')} {shlex.join(arguments)}"
