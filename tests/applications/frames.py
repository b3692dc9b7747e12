"""frames.py LAUNCHER STEP...: launches kernels from all kinds of frames, and prints Python's own view of each stack."""

# Generated code is what is tested.
# ruff: noqa: S102

import asyncio
import ctypes
import itertools
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType

launcher = ctypes.CDLL(sys.argv[1])
pauses = itertools.count()


def report() -> int:
    frame: FrameType | None = sys._getframe(1)
    stack = []
    while frame:
        code = frame.f_code
        stack.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    os.write(1, f"stack {json.dumps(stack)}\n".encode())
    return 0


def launch() -> None:
    launcher.launch(report())


class Model:
    def __init__(self) -> None:
        launch()

    def outputs(self) -> Iterator[None]:
        yield launch()
        yield launch()


class Name(str):
    pass


async def serve() -> None:
    await asyncio.sleep(0)
    launch()


def recurse(depth: int) -> None:
    return recurse(depth - 1) if depth else launch()


def kinds() -> None:
    # Once a call is warm, Python may put a frame of its own round `__init__`.
    models = [Model() for _ in range(100)]
    sorted(
        [0],
        key=lambda _: len(list(models[0].outputs())),
    )
    asyncio.run(serve())
    thread = threading.Thread(target=launch)
    thread.start()
    thread.join()
    recurse(500)
    for name in ["größe", "模型", "𠀀"]:
        exec(compile(f"def {name}(): launch()\n{name}()", f"/{name}/{name}.py", "exec"), {"launch": launch})
    exec(compile("launch()", "", "exec").replace(co_filename=Name("subclass.py")))


def generated() -> None:
    """Each code object is freed before the next is made, which so gets its address."""
    for number in range(300):
        exec(compile("launch()", f"/{number:03}/{'folder/' * 20}made.py", "exec"))
    for file in ["<string>", "/edited.py"]:
        for number in range(300):
            exec(compile("pass\n" * 100 + "\n" * (number % 30) + "launch()", file, "exec"))


def fork() -> None:
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        launch()
        launcher.finish()
        os._exit(0)


def branch(bits: int, depth: int) -> None:
    if depth == 0:
        launcher.launch()
    elif bits & 1:
        branch(bits >> 1, depth - 1)
    else:
        branch(bits >> 1, depth - 1)


def endless() -> None:
    """Every launch has some ninety frames that no earlier one had. Prints the memory of this process and of rcap."""
    for numbers in [range(4000), range(4000, 10000)]:
        for number in numbers:
            branch(number, 100)
        launcher.finish()
        time.sleep(1)
        for name, pid in [("program", os.getpid()), ("recorder", os.getppid())]:
            print(name, Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0], flush=True)


def pause() -> None:
    launcher.finish()
    print(f"paused {next(pauses)}", flush=True)
    sys.stdin.readline()


def kill() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


def secret() -> None:
    exec(compile("launcher.launch()", "https://me:hunter2@example.invalid/job.py", "exec"))


STEPS: dict[str, Callable[[], None]] = {
    "native_thread": launcher.launch_from_native_thread,
    **{step.__name__: step for step in [launch, kinds, generated, fork, endless, pause, kill, secret]},
}
for word in sys.argv[2:]:
    STEPS[word]()
launcher.finish()
