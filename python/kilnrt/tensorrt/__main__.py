"""`python -m kilnrt.tensorrt PROGRAM ...` runs a script, or a command such as `yolo`, with this as `tensorrt`."""

import os
import runpy
import shutil
import sys

from .. import tensorrt


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m kilnrt.tensorrt PROGRAM [ARGUMENT...]")
    name = sys.argv[1]
    folders = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
    program = name if os.path.isfile(name) else shutil.which(name, path=folders)
    if program is None:
        sys.exit(f"error: {name} is neither a file nor a command on the PATH")
    sys.modules["tensorrt"] = tensorrt
    sys.argv[:2] = [program]
    sys.path[0] = os.path.dirname(os.path.abspath(program))
    runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    main()
